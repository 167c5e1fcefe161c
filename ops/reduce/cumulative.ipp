#pragma once

#include <algorithm>

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/cumulative.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/concat.hpp"
#include "complex_products.hpp"
#include "cumulative.hpp"
#include "reductions.hpp"

namespace kiln {

namespace detail::running_totals {

inline Array running(Cumulative op, const Array& x, bool reverse);

inline Scaled part(const Scaled& x, const Index& steps) { return {x.fraction(_, steps), x.exponent(_, steps)}; }

inline void assign(Scaled& x, const Index& steps, const Scaled& value) {
  x.fraction.at(_, steps) = value.fraction;
  x.exponent.at(_, steps) = value.exponent;
}

/// The gradient of x[i] is the product before it times s[i] = g[i] + x[i + 1] * s[i + 1]. Both are found by doubling:
/// dividing the products by x[i] would be wrong at a zero, and where they have left the range.
inline Arrays product_derivative(const Backward& back) {
  const int64_t size = shape_of(back.inputs[0])[1];
  Scaled products = Scaled::of(widened(back.inputs[0]));  // each of the `reach` factors that end there
  Scaled sums = Scaled::of(widened(back.cotangent()));
  for (int64_t reach = 1; reach < size; reach *= 2) {
    const Index early = range(_, -reach), late = range(reach, _);
    assign(sums, early, part(sums, early) + weighted(part(sums, late), part(products, late)));
    assign(products, late, part(products, early) * part(products, late));
  }
  assign(sums, range(1, _), weighted(part(sums, range(1, _)), part(products, range(_, -1))));
  return {sums.value()};
}

/// Each result is a copy of the latest element that was itself an extreme.
inline Arrays extreme_derivative(const Backward& back) {
  const Array& x = back.inputs[0];
  const Array places = iota({shape_of(x)[1], 1}, i64);
  const Array sources = running(Cumulative::maximum, where(x == back.output() || isnan(x), places, 0), false);
  back.sums[0]->add_scatter({"value_and_grad", shape_of(x), sources, back.cotangent()});
  return {};
}

/// Along the middle of [outer, n, inner].
inline Array running(Cumulative op, const Array& x, bool reverse) {
  if (is_complex(x.dtype()) && op == Cumulative::sum)
    return from_parts(running(op, x.real(), reverse), running(op, x.imag(), reverse));
  if (is_complex(x.dtype()) && op == Cumulative::product) return complex_running_product(x);
  const bool extreme = op == Cumulative::maximum || op == Cumulative::minimum;
  const DType dtype = extreme || is_inexact(x.dtype()) ? x.dtype() : is_unsigned_integer(x.dtype()) ? u64 : i64;
  if (x.size() == 0) return astype(x, dtype);
  const Array totals = call(cumulative_routine(op, reverse), {x}, {{shape_of(x), dtype}})[0];
  if (extreme) return with_derivative(totals, {x}, extreme_derivative);
  if (op == Cumulative::product) return with_derivative(totals, {x}, product_derivative);
  return with_derivative(totals, {x},
                         [=](const Backward& back) { return Arrays{running(op, back.cotangent(), !reverse)}; });
}

inline Array running_along(std::string_view name, Cumulative op, const Array& x, std::optional<int> axis) {
  if (op == Cumulative::maximum || op == Cumulative::minimum) require_real(name, x.dtype());
  const Shape shape = axis ? x.shape() : Shape{x.size()};
  return reshaped(running(op, reshaped(x, around(shape, resolve_axis(name, axis.value_or(0), shape))), false), shape);
}

inline Array as_standard(std::string_view name, Cumulative op, const Array& x, std::optional<int> axis,
                         CumulativeOptions options) {
  if (!axis && x.ndim() != 1) throw ShapeError(formatted("{}: {} is not a vector. Name an axis.", name, x.shape()));
  const int along = axis.value_or(0);
  const Array totals = running_along(name, op, x, along);
  if (!options.include_initial) return totals;
  Shape slice = x.shape();
  slice[along] = 1;
  return concat({conform(name, op == Cumulative::sum ? 0 : 1, totals.dtype(), slice, &totals), totals}, along);
}

}  // namespace detail::running_totals

KILN_INLINE Array cumsum(const Array& x, std::optional<int> axis) {
  return detail::running_totals::running_along("cumsum", detail::Cumulative::sum, x, axis);
}

KILN_INLINE Array cumprod(const Array& x, std::optional<int> axis) {
  return detail::running_totals::running_along("cumprod", detail::Cumulative::product, x, axis);
}

KILN_INLINE Array cummax(const Array& x, std::optional<int> axis) {
  return detail::running_totals::running_along("cummax", detail::Cumulative::maximum, x, axis);
}

KILN_INLINE Array cummin(const Array& x, std::optional<int> axis) {
  return detail::running_totals::running_along("cummin", detail::Cumulative::minimum, x, axis);
}

KILN_INLINE Array cumulative_sum(const Array& x, std::optional<int> axis, CumulativeOptions options) {
  return detail::running_totals::as_standard("cumulative_sum", detail::Cumulative::sum, x, axis, options);
}

KILN_INLINE Array cumulative_prod(const Array& x, std::optional<int> axis, CumulativeOptions options) {
  return detail::running_totals::as_standard("cumulative_prod", detail::Cumulative::product, x, axis, options);
}

KILN_INLINE Array diff(const Array& x, Int times, int axis) {
  const int at = detail::resolve_axis("diff", axis, x.shape());
  if (times.value < 0) throw ShapeError(detail::formatted("diff: cannot take differences {} times.", times.value));
  std::vector<Index> later(static_cast<size_t>(at), _), earlier = later;
  later.push_back(range(1, _));
  earlier.push_back(range(_, -1));
  Array result = x;
  for (int64_t k = 0; k < std::min(times.value, x.shape()[at]); ++k) {
    result = x.dtype() == boolean ? result(later) != result(earlier) : result(later) - result(earlier);
  }
  return result;
}

}  // namespace kiln
