#pragma once

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "backward.hpp"
#include "grad.hpp"

namespace kiln {

KILN_INLINE void detail::check_arguments(std::string_view op, const Arrays& at) {
  for (size_t k = 0; k < at.size(); ++k) {
    if (at[k].detail_weak())
      throw TypeError(
          detail::formatted("{}: argument {} is a weak number. Give it a dtype, as in array(0.5, f32).", op, k));
    if (!is_inexact(at[k].dtype()))
      throw TypeError(
          detail::formatted("{}: argument {} is {}, but only floats have gradients.", op, k, at[k].dtype()));
  }
}

KILN_INLINE Array detail::one_float(std::string_view op, const Array& value) {
  if (value.size() != 1) {
    throw ShapeError(detail::formatted("{}: the function must give one number, but gave {}. Reduce it, as with sum().",
                                       op, value.shape()));
  }
  if (!is_float(value.dtype()))
    throw TypeError(detail::formatted("{}: the function must give a float, but gave {}.", op, value.dtype()));
  return typed(value);
}

KILN_INLINE ValueAndGrad value_and_grad(const std::function<Array(const Arrays&)>& scalar_function, const Arrays& at) {
  detail::check_arguments("value_and_grad", at);
  detail::Tape tape;
  for (const Array& argument : at) tape.watch(argument);
  ValueAndGrad result{detail::one_float("value_and_grad", scalar_function(tape.watched())), {}};
  result.grads = tape.gradients({result.value}, {detail::constant_like(result.value, 1)});
  return result;
}

}  // namespace kiln
