// How variables vary together. The last axis holds the observations, the one before it the variables, and any others a
// batch. A vector is one variable, and alone gives a number. The variables of `y` follow those of `x`.
#pragma once

#include "../core/array.hpp"

namespace kiln {

/// The sums of products of deviations, over the number of observations less `correction`.
KILN_INLINE Array cov(const Array& x, double correction = 1);
KILN_INLINE Array cov(const Array& x, const Array& y, double correction = 1);

/// Pearson's, in [-1, 1]; NaN for a variable that is constant.
KILN_INLINE Array corrcoef(const Array& x);
KILN_INLINE Array corrcoef(const Array& x, const Array& y);

}  // namespace kiln
