#pragma once

#include <algorithm>
#include <cmath>

#include "../compiler/graph/format.hpp"
#include "../compiler/kernels/cumulative.hpp"
#include "elementwise.hpp"
#include "grad/rule.hpp"
#include "primitives.hpp"
#include "statistics.hpp"
#include "views.hpp"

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

/// a * b, where a zero wins over a factor that has overflowed.
inline Array times(const Array& a, const Array& b) {
  return where((a == 0 && isinf(b)) || (b == 0 && isinf(a)), 0, a * b);
}

inline Array running(Cumulative op, const Array& x, bool reverse);

/// The gradient of x[i] is the product before it times s[i] = g[i] + x[i + 1] * s[i + 1]. That recurrence is solved by
/// doubling: dividing the products by x[i] would be wrong at a zero.
inline Arrays product_derivative(const Backward& step) {
  const Array& x = step.inputs[0];
  const int64_t size = shape_of(x)[1];
  Array sums = step.cotangent(), factors = x(_, range(1, _));  // factors[i] links sums[i] to sums[i + reach]
  for (int64_t reach = 1; reach < size; reach *= 2) {
    sums.at(_, range(_, -reach)) += times(factors, sums(_, range(reach, _)));
    factors = times(factors(_, range(_, -reach)), factors(_, range(reach, _)));
  }
  sums.at(_, range(1, _)) = times(sums(_, range(1, _)), step.output()(_, range(_, -1)));
  return {sums};
}

/// Along the middle of [outer, n, inner].
inline Array running(Cumulative op, const Array& x, bool reverse) {
  const DType dtype = is_float(x.dtype()) ? x.dtype() : is_unsigned_integer(x.dtype()) ? u64 : i64;
  if (x.size() == 0) return astype(x, dtype);
  const Array totals = call(cumulative_routine(op, reverse), {x}, {{shape_of(x), dtype}})[0];
  if (op == Cumulative::product) return with_derivative(totals, {x}, product_derivative);
  return with_derivative(totals, {x},
                         [=](const Backward& step) { return Arrays{running(op, step.cotangent(), !reverse)}; });
}

inline Array running_along(std::string_view name, Cumulative op, const Array& x, std::optional<int> axis) {
  const Shape shape = axis ? x.shape() : Shape{x.size()};
  return reshaped(running(op, reshaped(x, around(shape, resolve_axis(name, axis.value_or(0), shape))), false), shape);
}

}  // namespace detail::statistics

KILN_INLINE Array var(const Array& x, const Axes& axes, Dims dims, double correction) {
  return detail::narrowed(detail::statistics::variance("var", x, axes, dims, correction), x);
}

KILN_INLINE Array std(const Array& x, const Axes& axes, Dims dims, double correction) {
  using namespace detail::statistics;
  return detail::narrowed(power(variance("std", x, axes, dims, correction), 0.5), x);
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
  return detail::narrowed(wide_norm(), x);
}

KILN_INLINE Array count_nonzero(const Array& x, const Axes& axes, Dims dims) {
  return detail::fold("count_nonzero", detail::Op::add, astype(astype(x, boolean), i64), axes, dims);
}

KILN_INLINE Array cumsum(const Array& x, std::optional<int> axis) {
  return detail::statistics::running_along("cumsum", detail::Cumulative::sum, x, axis);
}

KILN_INLINE Array cumprod(const Array& x, std::optional<int> axis) {
  return detail::statistics::running_along("cumprod", detail::Cumulative::product, x, axis);
}

KILN_INLINE Array diff(const Array& x, Int times, int axis) {
  const int at = detail::resolve_axis("diff", axis, x.shape());
  if (times.value < 0) throw ShapeError(fmt::format("diff: cannot take differences {} times.", times.value));
  std::vector<Index> later(static_cast<size_t>(at), _), earlier = later;
  later.push_back(range(1, _));
  earlier.push_back(range(_, -1));
  Array result = x;
  for (int64_t k = 0; k < std::min(times.value, x.shape()[at]); ++k) {
    result = x.dtype() == boolean ? result(later) != result(earlier) : result(later) - result(earlier);
  }
  return result;
}

KILN_INLINE Array isclose(const Array& x, const Array& y, Tolerance tolerance) {
  const DType dtype = detail::common_dtype("isclose", std::array{&x, &y});
  const Shape shape = detail::broadcast_shapes("isclose", x.shape(), y.shape());
  const Array a = detail::conform("isclose", x, dtype, shape, &y), b = detail::conform("isclose", y, dtype, shape, &x);
  const Array wide = detail::wide_float(b), allowed = tolerance.atol + tolerance.rtol * abs(wide);
  if (dtype == boolean) return detail::wide_float(a != b) <= allowed;
  // Integers are subtracted as such, since f32 cannot tell large ones apart.
  if (is_integer(dtype)) return detail::wide_float(astype(maximum(a, b), u64) - astype(minimum(a, b), u64)) <= allowed;
  const Array close = a == b || (isfinite(a) && isfinite(b) && abs(detail::wide_float(a) - wide) <= allowed);
  return tolerance.equal_nan ? close || (isnan(a) && isnan(b)) : close;
}

KILN_INLINE bool allclose(const Array& x, const Array& y, Tolerance tolerance) {
  return all(isclose(x, y, tolerance)).item<bool>();
}

KILN_INLINE bool array_equal(const Array& x, const Array& y) {
  return x.shape() == y.shape() && all(x == y).item<bool>();
}

}  // namespace kiln
