#pragma once

#include <map>
#include <mutex>

#include "../../compiler/base/error.hpp"
#include "open_body.hpp"
#include "primitives.hpp"

namespace kiln::detail {

namespace open_bodies {

struct Open {
  std::mutex mutex;
  uint64_t last = 0;
  std::map<uint64_t, OpenBody::Use> bodies;
};

inline Open& open() {
  static Open only;
  return only;
}

}  // namespace open_bodies

KILN_INLINE OpenBody::OpenBody(Use use) {
  open_bodies::Open& open = open_bodies::open();
  const std::lock_guard lock(open.mutex);
  open.bodies.emplace(id_ = ++open.last, use);
}

KILN_INLINE OpenBody::~OpenBody() {
  open_bodies::Open& open = open_bodies::open();
  const std::lock_guard lock(open.mutex);
  open.bodies.erase(id_);
}

KILN_INLINE Array OpenBody::placeholder(const Array& like, const Shape& shape) const {
  NodeRef node = start_node({.kind = Kind::parameter, .dtype = like.dtype()}, shape, {}, node_of(like).context());
  node->loose = node_of(like).loose.load();
  node->body = id_;
  return finish_node(std::move(node));
}

KILN_INLINE OpenBody::Use use_of(uint64_t body) {
  open_bodies::Open& open = open_bodies::open();
  const std::lock_guard lock(open.mutex);
  if (const auto found = open.bodies.find(body); found != open.bodies.end()) return found->second;
  throw Error(
      "scan, while_loop or vmap: an array made from the body's placeholders is used outside the body. Return it "
      "among the outputs instead.");
}

}  // namespace kiln::detail
