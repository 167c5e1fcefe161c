// The gradients of the scatters, which are made of scatters and gathers.
#pragma once

#include "../../compiler/kernels/scatter.hpp"
#include "../core/rule.hpp"

namespace kiln::detail {

/// The rule of scatter_along(), whose inputs are the base, the indices and the updates.
KILN_INLINE Arrays scatter_derivative(const char* op, ScatterMode mode, const Backward& back);

}  // namespace kiln::detail
