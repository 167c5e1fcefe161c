// The derivatives of the primitives.
#pragma once

#include "../core/array.hpp"
#include "cotangent.hpp"

namespace kiln::detail {

/// Adds to `sum` what `cotangent`, the gradient of `output`, gives its input number `input`.
KILN_INLINE void add_gradient(const Array& output, size_t input, const Gradient& cotangent, Cotangent& sum);

}  // namespace kiln::detail
