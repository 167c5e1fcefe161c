// Derivatives of functions with many results: the Jacobian, its products with vectors, and the Hessian.
//
// As value_and_grad() does, each calls its function once, takes floats that are not weak, and treats a captured array
// as a constant.
#pragma once

#include <functional>
#include <vector>

#include "../core/array.hpp"
#include "../core/yielding.hpp"

namespace kiln {

struct ValuesAndDerivatives {
  Arrays values, derivatives;
};

/// The derivative of each value in the direction of `tangents`, which are in the shapes of `at`. A number fills its
/// shape, and an Array() stands for zeros.
KILN_INLINE ValuesAndDerivatives jvp(const std::function<Arrays(const Arrays&)>& f, const Arrays& at,
                                     const Arrays& tangents);

/// The gradient for each argument, given that of each value. The `cotangents` are taken as jvp() takes tangents.
KILN_INLINE ValuesAndDerivatives vjp(const std::function<Arrays(const Arrays&)>& f, const Arrays& at,
                                     const Arrays& cotangents);

/// Block [i][j] has the axes of result i and then those of argument j, and the dtype of that.
KILN_INLINE std::vector<Arrays> jacobian(const std::function<Arrays(const Arrays&)>& f, const Arrays& at);
KILN_INLINE Array jacobian(const std::function<Array(const Array&)>& f, const detail::Yielding& at);

/// The Jacobian of the gradient of a function that gives one float.
KILN_INLINE std::vector<Arrays> hessian(const std::function<Array(const Arrays&)>& f, const Arrays& at);
KILN_INLINE Array hessian(const std::function<Array(const Array&)>& f, const detail::Yielding& at);

}  // namespace kiln
