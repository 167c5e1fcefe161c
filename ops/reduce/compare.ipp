#pragma once

#include <array>
#include <cmath>

#include "../core/primitives.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "compare.hpp"
#include "reductions.hpp"

namespace kiln {

namespace detail::closeness {

/// As `==` takes it: a float that `dtype` only rounds is rounded, and all else keeps its value.
inline Array compared(const Array& x, const Array& other, DType dtype) {
  if (!x.detail_weak()) return is_half(x.dtype()) ? astype(x, f32) : x;
  const bool rounds = is_float(other.dtype()) && fit_of(x, dtype) == Fit::rounded;
  return rounds ? weak_array(neighbour(*x.detail_weak(), dtype)) : x;
}

inline Array allowed_at(const Array& y, DType dtype, Tolerance tolerance) {
  if (const auto& weak = y.detail_weak()) return tolerance.atol + tolerance.rtol * std::abs(as_double(*weak));
  return tolerance.atol + tolerance.rtol * abs(astype(y, dtype == f64 ? f64 : f32));
}

inline Array within(const Array& a, const Array& b, const Array& allowed, Tolerance tolerance) {
  const Array apart = abs(a - b), close = a == b || (isfinite(apart) && apart <= allowed);
  return tolerance.equal_nan ? close || (a != a && b != b) : close;
}

}  // namespace detail::closeness

KILN_INLINE Array isclose(const Array& x, const Array& y, Tolerance tolerance) {
  using namespace detail::closeness;
  const DType dtype = detail::common_dtype("isclose", std::array{&x, &y});
  const Shape shape = detail::broadcast_shapes("isclose", x.shape(), y.shape());
  if (is_complex(dtype)) {
    const Array a = detail::conform("isclose", x, dtype, shape, &y),
                b = detail::conform("isclose", y, dtype, shape, &x);
    return within(a, b, allowed_at(abs(b), detail::part_of(dtype), tolerance), tolerance);
  }
  const Array allowed = allowed_at(y, dtype, tolerance);
  if (dtype == boolean) return detail::wide_float(x != y) <= allowed;
  if (is_integer(dtype)) {  // subtracted as such, since f32 cannot tell large ones apart
    const Array a = detail::conform("isclose", x, dtype, shape, &y),
                b = detail::conform("isclose", y, dtype, shape, &x);
    return astype(maximum(a, b), u64) - astype(minimum(a, b), u64) <= allowed;
  }
  return within(compared(x, y, dtype), compared(y, x, dtype), allowed, tolerance);
}

KILN_INLINE bool allclose(const Array& x, const Array& y, Tolerance tolerance) {
  return all(isclose(x, y, tolerance)).item<bool>();
}

KILN_INLINE bool array_equal(const Array& x, const Array& y) {
  return x.shape() == y.shape() && all(x == y).item<bool>();
}

}  // namespace kiln
