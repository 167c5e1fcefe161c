#pragma once

#include <algorithm>

#include "primitives.hpp"
#include "rule.hpp"

namespace kiln {

namespace detail {

KILN_INLINE Array with_derivative(const Array& value, const Arrays& inputs, Derivative derivative) {
  const auto may_flow = [](const Array& input) {
    return !input.detail_weak() && is_float(input.dtype()) && (node_of(input).traced() || node_of(input).body != 0);
  };
  if (!is_float(value.dtype()) || (!may_flow(value) && std::ranges::none_of(inputs, may_flow))) return value;
  NodeRef node = start_node({.kind = Kind::view, .dtype = value.dtype(), .detail = Layout::identity(value.size())},
                            shape_of(value), {&value, 1});
  node->traces.slots = 0;  // no gradient flows that way
  for (const Array& input : inputs) add_input(*node.get(), input);
  if (node->inputs.size() > 0) node->rule = std::make_shared<const Rule>(Rule{std::move(derivative)});
  return finish_node(std::move(node));
}

}  // namespace detail

KILN_INLINE Array stop_gradient(const Array& x) {
  return x.detail_weak() ? x : detail::with_derivative(x, {}, [](const detail::Backward&) { return Arrays(); });
}

}  // namespace kiln
