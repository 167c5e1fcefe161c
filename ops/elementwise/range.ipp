#pragma once

#include <bit>
#include <cmath>

#include "../core/primitives.hpp"
#include "elementwise.hpp"
#include "range.hpp"

namespace kiln::detail {

namespace scaling {

// The product of so many fractions is finite, in any order.
inline constexpr int64_t run = 120;

inline Scaled normalised(const Array& fraction, const Array& exponent) {
  const Scaled parts = Scaled::of(fraction);
  return {parts.fraction, parts.exponent + exponent};
}

}  // namespace scaling

KILN_INLINE Array widened(const Array& x) { return is_half(x.dtype()) ? astype(x, f32) : x; }

KILN_INLINE Array absorbed(const Array& weight, const Array& term) { return apply(Op::absorb, {&weight, &term}); }
KILN_INLINE Array weighted(const Array& weight, const Array& x) { return absorbed(weight, weight * x); }

KILN_INLINE Array logb(const Array& x) { return apply(Op::logb, {&x}); }
KILN_INLINE Array ldexp(const Array& x, const Array& power) { return apply(Op::ldexp, {&x, &power}); }

KILN_INLINE double headroom(int64_t count) {
  return 0.5 / static_cast<double>(std::bit_ceil(static_cast<uint64_t>(count)));
}

KILN_INLINE Array averaged(const Array& total, const Array& shrunk, double shrink, const Array& count) {
  const Array fits = isfinite(total), quotient = where(fits, total, shrunk) / count;
  return where(fits, quotient, quotient * (1 / shrink));
}

KILN_INLINE Scaled Scaled::of(const Array& x) {
  const Array power = logb(x);
  return {ldexp(x, -power), astype(power, i64)};
}

KILN_INLINE Array Scaled::value() const { return ldexp(fraction, astype(exponent, fraction.dtype())); }

KILN_INLINE Scaled operator*(const Scaled& a, const Scaled& b) {
  return scaling::normalised(a.fraction * b.fraction, a.exponent + b.exponent);
}

KILN_INLINE Scaled operator/(const Scaled& a, const Scaled& b) {
  return scaling::normalised(a.fraction / b.fraction, a.exponent - b.exponent);
}

KILN_INLINE Scaled operator+(const Scaled& a, const Scaled& b) {
  const Array top = where(a.fraction == 0 || (b.fraction != 0 && b.exponent > a.exponent), b.exponent, a.exponent);
  return scaling::normalised(
      Scaled{a.fraction, a.exponent - top}.value() + Scaled{b.fraction, b.exponent - top}.value(), top);
}

KILN_INLINE Scaled weighted(const Scaled& weight, const Scaled& x) {
  return scaling::normalised(weighted(weight.fraction, x.fraction), weight.exponent + x.exponent);
}

KILN_INLINE Scaled product_along(const Array& x) {
  using scaling::run;
  const int64_t outer = shape_of(x)[0], length = shape_of(x)[1], inner = shape_of(x)[2];
  const Shape result{outer, 1, inner};
  if (length <= run) {
    // So few exponents add up exactly as floats, which spares a slow cast of each.
    const Array powers = logb(x);
    return scaling::normalised(reduce(Op::multiply, ldexp(x, -powers), {outer, length, inner}, result),
                               astype(reduce(Op::add, powers, {outer, length, inner}, result), i64));
  }
  const auto of_slice = [&](int64_t first, int64_t count, const Shape& shape) {
    return product_along(view(x, shape, Layout::of({outer, count * inner}, {length * inner, 1}, first * inner)));
  };
  const int64_t runs = length / run, rest = length % run;
  const Scaled each = of_slice(0, runs * run, {outer * runs, run, inner});
  Scaled all = product_along(reshaped(each.fraction, {outer, runs, inner}));
  all.exponent = all.exponent + reduce(Op::add, each.exponent, {outer, runs, inner}, result);
  return rest == 0 ? all : all * of_slice(runs * run, rest, {outer, rest, inner});
}

}  // namespace kiln::detail
