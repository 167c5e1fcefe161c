#pragma once

#include "../../compiler/graph/format.hpp"
#include "../primitives.hpp"
#include "backward.hpp"
#include "grad.hpp"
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

KILN_INLINE ValueAndGrad value_and_grad(const std::function<Array(const Arrays&)>& scalar_function, const Arrays& at) {
  for (size_t k = 0; k < at.size(); ++k) {
    if (at[k].detail_weak())
      throw TypeError(
          fmt::format("value_and_grad: argument {} is a weak number. Give it a dtype, as in array(0.5, f32).", k));
    if (!is_float(at[k].dtype()))
      throw TypeError(
          fmt::format("value_and_grad: argument {} is {}, but only floats have gradients.", k, at[k].dtype()));
  }
  detail::Tape tape;
  Arrays arguments;
  for (const Array& argument : at) arguments.push_back(tape.watch(argument));
  ValueAndGrad result{detail::typed(scalar_function(arguments)), {}};
  if (result.value.size() != 1) {
    throw ShapeError(
        fmt::format("value_and_grad: the function must give one number, but gave {}. Reduce it, as with sum().",
                    result.value.shape()));
  }
  if (!is_float(result.value.dtype()))
    throw TypeError(fmt::format("value_and_grad: the function must give a float, but gave {}.", result.value.dtype()));
  std::vector<detail::Cotangent> sums = tape.backward({result.value}, {detail::constant_like(result.value, 1)});
  for (size_t k = 0; k < at.size(); ++k)
    result.grads.push_back(sums[k].empty() ? detail::constant_like(at[k], 0) : sums[k].total(at[k]));
  return result;
}

KILN_INLINE Array stop_gradient(const Array& x) {
  return x.detail_weak() ? x : detail::with_derivative(x, {}, [](const detail::Backward&) { return Arrays(); });
}

}  // namespace kiln
