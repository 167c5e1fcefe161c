#pragma once

#include <algorithm>
#include <cmath>

#include "../compiler/graph/error.hpp"
#include "elementwise.hpp"
#include "primitives.hpp"
#include "statistics.hpp"

namespace kiln {

namespace detail::statistics {

/// In two passes, which lose no digits to a large mean.
inline Array variance(std::string_view op, const Array& x, const Axes& axes, Dims dims, double correction) {
  int64_t count = 1;
  for (const int axis : axes.resolve(op, x.shape())) count *= x.shape()[axis];
  const Array wide = wide_float(x);
  return sum(square(wide - mean(wide, axes, keepdims)), axes, dims) /
         std::max(static_cast<double>(count) - correction, 0.0);
}

/// With a gradient of 0 at 0, as PyTorch has it.
inline Array power(const Array& x, double exponent) {
  const Array zero = x == 0, safe = where(zero, 1, x);
  return where(zero, exponent > 0 ? 0 : INFINITY, exponent == 0.5 ? sqrt(safe) : pow(safe, exponent));
}

}  // namespace detail::statistics

KILN_INLINE Array var(const Array& x, const Axes& axes, Dims dims, double correction) {
  return detail::rounded_like(detail::statistics::variance("var", x, axes, dims, correction), x);
}

KILN_INLINE Array std(const Array& x, const Axes& axes, Dims dims, double correction) {
  using namespace detail::statistics;
  return detail::rounded_like(power(variance("std", x, axes, dims, correction), 0.5), x);
}

KILN_INLINE Array norm(const Array& x, const Axes& axes, Dims dims, double order) {
  using detail::Op, detail::statistics::power;
  if (std::isnan(order)) throw Error("norm: the order cannot be NaN.");
  const Array wide = detail::wide_float(x);
  const auto over_axes = [&](Op op, const Array& terms) { return detail::fold("norm", op, terms, axes, dims); };
  const auto wide_norm = [&] {
    if (order == -INFINITY) return min(abs(wide), axes, dims);
    if (order == INFINITY) return over_axes(Op::maximum, abs(wide));
    if (order == 0) return over_axes(Op::add, astype(wide != 0, wide.dtype()));
    if (order == 1) return over_axes(Op::add, abs(wide));
    return power(over_axes(Op::add, order == 2 ? square(wide) : power(abs(wide), order)), 1 / order);
  };
  return detail::rounded_like(wide_norm(), x);
}

KILN_INLINE Array count_nonzero(const Array& x, const Axes& axes, Dims dims) {
  return detail::fold("count_nonzero", detail::Op::add, astype(astype(x, boolean), i64), axes, dims);
}

}  // namespace kiln
