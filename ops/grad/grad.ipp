#pragma once

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "backward.hpp"
#include "grad.hpp"

namespace kiln {

KILN_INLINE ValueAndGrad value_and_grad(const std::function<Array(const Arrays&)>& scalar_function, const Arrays& at) {
  for (size_t k = 0; k < at.size(); ++k) {
    if (at[k].detail_weak())
      throw TypeError(
          fmt::format("value_and_grad: argument {} is a weak number. Give it a dtype, as in array(0.5, f32).", k));
    if (!detail::is_inexact(at[k].dtype()))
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
  detail::Scratch<detail::Cotangent> sums = tape.backward({result.value}, {detail::constant_like(result.value, 1)});
  for (size_t k = 0; k < at.size(); ++k)
    result.grads.push_back(sums[k].empty() ? detail::constant_like(at[k], 0) : sums[k].total(at[k]));
  return result;
}

}  // namespace kiln
