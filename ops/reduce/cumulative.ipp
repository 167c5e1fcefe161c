#pragma once

#include <algorithm>

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/cumulative.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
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

/// Along the middle of [outer, n, inner].
inline Array running(Cumulative op, const Array& x, bool reverse) {
  if (is_complex(x.dtype()) && op == Cumulative::sum)
    return from_parts(running(op, x.real(), reverse), running(op, x.imag(), reverse));
  if (is_complex(x.dtype()) && op == Cumulative::product) return complex_running_product(x);
  const DType dtype = is_inexact(x.dtype()) ? x.dtype() : is_unsigned_integer(x.dtype()) ? u64 : i64;
  if (x.size() == 0) return astype(x, dtype);
  const Array totals = call(cumulative_routine(op, reverse), {x}, {{shape_of(x), dtype}})[0];
  if (op == Cumulative::product) return with_derivative(totals, {x}, product_derivative);
  return with_derivative(totals, {x},
                         [=](const Backward& back) { return Arrays{running(op, back.cotangent(), !reverse)}; });
}

inline Array running_along(std::string_view name, Cumulative op, const Array& x, std::optional<int> axis) {
  const Shape shape = axis ? x.shape() : Shape{x.size()};
  return reshaped(running(op, reshaped(x, around(shape, resolve_axis(name, axis.value_or(0), shape))), false), shape);
}

}  // namespace detail::running_totals

KILN_INLINE Array cumsum(const Array& x, std::optional<int> axis) {
  return detail::running_totals::running_along("cumsum", detail::Cumulative::sum, x, axis);
}

KILN_INLINE Array cumprod(const Array& x, std::optional<int> axis) {
  return detail::running_totals::running_along("cumprod", detail::Cumulative::product, x, axis);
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

}  // namespace kiln
