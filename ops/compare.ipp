#pragma once

#include <array>

#include "compare.hpp"
#include "elementwise.hpp"
#include "primitives.hpp"
#include "reductions.hpp"

namespace kiln {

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
