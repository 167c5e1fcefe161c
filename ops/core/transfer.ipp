#pragma once

#include <algorithm>
#include <memory>

#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "bytes.hpp"
#include "primitives.hpp"
#include "rule.hpp"
#include "transfer.hpp"

namespace kiln {
namespace detail {
namespace transfer {

inline Array copied(const Array& array, Context& context) {
  if (array.size() == 0) return from_buffer(context, nullptr, array.shape(), array.dtype());
  Download elements(array);
  const BufferRef buffer = make_room(context, array.size() * size_of(array.dtype()));
  for (int64_t done = 0; done < buffer->bytes; done += piece_bytes) context.upload(elements.next(), *buffer, done);
  return from_buffer(context, buffer, array.shape(), array.dtype());
}

/// As with_derivative(), whose arrays must be on one device. This is the only edge of a graph that joins two.
inline Array with_way_back(const Array& copy, const Array& original) {
  NodeRef node = start_alias(copy);
  node->few_inputs[node->arity++] = original.detail_node();
  node->serial = std::max(node->serial, node_of(original).serial + 1);
  node->traces.inherit(node_of(original).traces);
  node->add_extras().rule = std::make_shared<const Rule>(
      Rule{[](const Backward& back) { return Arrays{to_device(back.cotangent(), kiln::device_of(back.inputs[0]))}; }});
  return finish_node(std::move(node));
}

}  // namespace transfer

KILN_INLINE void copy_to(const Array& array, DType dtype, void* target, size_t count) {
  if (static_cast<size_t>(array.size()) != count) {
    throw ShapeError(
        formatted("copy_to: the shape {} has {} elements, but the span has {}.", array.shape(), array.size(), count));
  }
  read("copy_to", array, dtype, target);
}

}  // namespace detail

KILN_INLINE Device device_of(const Array& array) {
  return array.detail_weak() ? current_device() : detail::device_of(*detail::node_of(array).context());
}

KILN_INLINE Array to_device(const Array& array, Device device) {
  using namespace detail;
  const Array value = typed(array);
  Context& context = context_of(device);
  if (node_of(value).context() == &context) return value;
  const Array copy = transfer::copied(value, context);
  const bool may_flow = is_inexact(value.dtype()) && value.size() > 0 && node_of(value).traced();
  return may_flow ? transfer::with_way_back(copy, value) : copy;
}

}  // namespace kiln
