// Gradients. They are more lazy graph, so they fuse like all else, and can be differentiated again.
#pragma once

#include <functional>
#include <string_view>

#include "../core/array.hpp"
#include "../core/rule.hpp"

namespace kiln {

struct ValueAndGrad {
  Array value;
  Arrays grads;
};

/// Calls the function once, at once. What it makes may be read, evaluated or kept, inside or afterwards. Gradients flow
/// only through its arguments, which must be float or complex, and not weak: a captured array is a constant, even the
/// same array. An unused argument gets zeros.
KILN_INLINE ValueAndGrad value_and_grad(const std::function<Array(const Arrays&)>& scalar_function, const Arrays& at);

namespace detail {

/// What value_and_grad() demands of the arguments and of the value, with `op` named in the errors.
KILN_INLINE void check_arguments(std::string_view op, const Arrays& at);
KILN_INLINE Array one_float(std::string_view op, const Array& value);

}  // namespace detail

}  // namespace kiln
