// The special functions of probability. Each has derivatives of every order.
#pragma once

#include "../core/array.hpp"
#include "../core/yielding.hpp"

namespace kiln {

/// 1 - erf(x), with all its digits where that is small.
KILN_INLINE Array erfc(const detail::Yielding& x);

/// The inverse of erf: infinite at 1 and -1, and NaN beyond.
KILN_INLINE Array erfinv(const detail::Yielding& x);

/// log |gamma(x)|.
KILN_INLINE Array lgamma(const detail::Yielding& x);

/// The derivative of lgamma: NaN at a negative integer. Where it is below 1 in size, its error is absolute.
KILN_INLINE Array digamma(const detail::Yielding& x);

}  // namespace kiln
