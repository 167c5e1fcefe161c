#pragma once

#include <algorithm>

#include "primitives.hpp"
#include "rule.hpp"

namespace kiln {

namespace detail {

KILN_INLINE Array with_derivative(const Array& value, std::span<const Array> inputs, Derivative derivative) {
  const auto may_flow = [](const Array& input) {
    return !input.detail_weak() && is_inexact(input.dtype()) && (node_of(input).traced() || node_of(input).body != 0);
  };
  if (!is_inexact(value.dtype()) || (!may_flow(value) && std::ranges::none_of(inputs, may_flow))) return value;
  NodeRef node = start_alias(value, inputs);
  if (node->size() > 0) {
    node->follow_rule();
    node->add_extras().rule = std::allocate_shared<Rule>(Recycler<Rule>(), Rule{std::move(derivative)});
  }
  return finish_node(std::move(node));
}

}  // namespace detail

KILN_INLINE Array stop_gradient(const Array& x) {
  return x.detail_weak() ? x : detail::with_derivative(x, {}, [](const detail::Backward&) { return Arrays(); });
}

}  // namespace kiln
