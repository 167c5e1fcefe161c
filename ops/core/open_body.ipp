#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "../../compiler/base/error.hpp"
#include "open_body.hpp"

namespace kiln::detail {

namespace open_bodies {

struct Open {
  std::mutex mutex;
  uint64_t last = 0;
  std::vector<uint64_t> bodies;
};

inline Open& open() {
  static Open only;
  return only;
}

}  // namespace open_bodies

KILN_INLINE OpenBody::OpenBody() {
  open_bodies::Open& open = open_bodies::open();
  const std::lock_guard lock(open.mutex);
  open.bodies.push_back(id_ = ++open.last);
}

KILN_INLINE OpenBody::~OpenBody() {
  open_bodies::Open& open = open_bodies::open();
  const std::lock_guard lock(open.mutex);
  std::erase(open.bodies, id_);
}

KILN_INLINE void require_recording(uint64_t body) {
  open_bodies::Open& open = open_bodies::open();
  const std::lock_guard lock(open.mutex);
  if (std::ranges::find(open.bodies, body) != open.bodies.end()) return;
  throw Error(
      "scan: an array made from the body's placeholders is used outside the body. Return it among the outputs "
      "instead.");
}

}  // namespace kiln::detail
