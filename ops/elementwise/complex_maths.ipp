#pragma once

#include <cmath>
#include <numbers>

#include "complex_maths.hpp"
#include "elementwise.hpp"
#include "range.hpp"

namespace kiln::detail {

namespace complex_maths {

using std::numbers::ln10, std::numbers::ln2, std::numbers::pi;

inline Cartesian swapped(const Cartesian& z) { return {z.y, z.x}; }
inline Cartesian times_i(const Cartesian& z) { return {-z.y, z.x}; }
inline Cartesian over_i(const Cartesian& z) { return {z.y, -z.x}; }
inline Cartesian over(const Cartesian& z, double divisor) { return {z.x / divisor, z.y / divisor}; }
inline Array is_infinite(const Cartesian& z) { return isinf(z.x) | isinf(z.y); }

/// Where x is infinite and y has no sine, the size of a result is still known.
inline Array has_no_direction(const Cartesian& z) { return isinf(z.x) & !isfinite(z.y); }

/// A factor of 0 wins over an infinity or a NaN. That of `b` keeps its sign.
inline Array vanishing(const Array& a, const Array& b) { return absorbed(a, where(b == 0, copysign(1, a), a) * b); }

/// A large exponential is applied in two halves, since its product with a sine may be finite.
inline Cartesian exponential(const Cartesian& z) {
  const Array large = z.x > 64, first = exp(where(large, z.x * 0.5, z.x)), second = where(large, first, 1);
  const Array lost = has_no_direction(z);
  return {where(lost, first, first * cos(z.y) * second),
          where(z.y == 0, z.y, where(lost & (z.x < 0), 0, first * sin(z.y) * second))};
}

inline Cartesian exponential_less_one(const Cartesian& z) {
  const Cartesian whole = exponential(z);
  return {where(abs(z.x) < 1, expm1(z.x) * cos(z.y) - 2 * square(sin(z.y * 0.5)), whole.x - 1), whole.y};
}

/// log |z|, which neither overflows nor loses its digits beside the unit circle.
inline Array log_size(const Cartesian& z) {
  const Array larger = maximum(abs(z.x), abs(z.y)), smaller = minimum(abs(z.x), abs(z.y));
  const Array beside = (larger > 0.5) & (larger < 2), ratio = where(smaller == 0, 0, smaller / larger);
  const Array excess = where(beside, fma(smaller, smaller, (larger - 1) * (larger + 1)), square(ratio));
  return where(is_infinite(z), INFINITY, where(beside, 0, log(larger)) + 0.5 * log1p(excess));
}

inline Cartesian logarithm(const Cartesian& z) { return {log_size(z), atan2(z.y, z.x)}; }

inline Cartesian logarithm_beyond_one(const Cartesian& z) {
  const Cartesian whole = logarithm({1 + z.x, z.y});
  return {where(abs(z.x) < 0.5 && abs(z.y) < 0.5, 0.5 * log1p(fma(z.x, 2 + z.x, square(z.y))), whole.x), whole.y};
}

inline Cartesian root(const Cartesian& z) {
  const Array a = abs(z.x), b = abs(z.y), large = (a > 1) | (b > 1), scale = where(large, 0.25, 0x1p48);
  const Array major = sqrt((a * scale + hypot(a * scale, b * scale)) * 0.5) * where(large, 2.0, 0x1p-24);
  const Array minor = where(major == 0, 0, b / (major + major)), left = z.x < 0, steep = isinf(z.y);
  return {where(steep, b, where(left, minor, major)), copysign(where(steep, b, where(left, major, minor)), z.y)};
}

inline Cartesian reciprocal_root(const Cartesian& z) {
  const Cartesian w = root(z);
  const Array size = hypot(w.x, w.y);
  return {where(size == 0, INFINITY, where(isinf(size), 0, w.x / size / size)),
          where(size == 0 || isinf(size), 0, -w.y / size / size)};
}

inline Cartesian hyperbolic_sine(const Cartesian& z) {
  return {where(has_no_direction(z), z.x, vanishing(sinh(z.x), cos(z.y))), vanishing(cosh(z.x), sin(z.y))};
}

inline Cartesian hyperbolic_cosine(const Cartesian& z) {
  return {where(has_no_direction(z), INFINITY, cosh(z.x) * cos(z.y)), vanishing(sinh(z.x), sin(z.y))};
}

inline Cartesian hyperbolic_tangent(const Cartesian& z) {
  const Array t = tan(z.y), secant_squared = 1 + square(t), s = sinh(z.x), divisor = 1 + secant_squared * square(s);
  const Array flat = isinf(z.x) | ((abs(z.x) > 20) & isfinite(z.y));
  const Array x = where(flat, copysign(1, z.x), secant_squared * sqrt(1 + square(s)) * s / divisor);
  const Array y = where(flat, weighted(exp(-2 * abs(z.x)), 4 * t / secant_squared), t / divisor);
  return {where(z.x == 0, z.x, x), where(z.y == 0, z.y, y)};
}

/// What the inverses of the sine and the cosine share.
struct Arcs {
  explicit Arcs(const Cartesian& at)
      : z(at), below(root({1 - z.x, -z.y})), above(root({1 + z.x, z.y})), infinite(is_infinite(z)) {}

  Array height() const {
    return where(infinite, copysign(INFINITY, z.y), asinh(below.x * above.y - below.y * above.x));
  }
  Cartesian sine() const {
    const Array across = where(infinite, abs(z.y), below.x * above.x - below.y * above.y);
    return {where(z.x == 0, z.x, atan2(z.x, across)), height()};
  }
  Cartesian cosine() const {
    const Array turn = atan2(where(infinite, abs(z.y), below.x), where(infinite, z.x, above.x));
    return {where(z.x == 0, pi / 2, where(infinite, turn, 2 * turn)), -height()};
  }
  Cartesian hyperbolic_cosine() const {
    const Cartesian w = cosine();
    return {abs(w.y), copysign(w.x, z.y)};
  }

  Cartesian z, below, above;
  Array infinite;
};

inline Cartesian inverse_hyperbolic_tangent(const Cartesian& z) {
  const Array a = abs(z.x), from_pole = hypot(1 - a, z.y);
  const Array x =
      where(from_pole < 0x1p-60, 0.5 * (ln2 - log(from_pole)), 0.25 * log1p(4 * (a / from_pole) / from_pole));
  const Array y = 0.5 * atan2(z.y, 0.5 * ((1 - a) * (1 + a) - square(z.y)));
  return {copysign(where(is_infinite(z) | (a == 0), 0, x), z.x), where(isinf(z.y), copysign(pi / 2, z.y), y)};
}

}  // namespace complex_maths

KILN_INLINE std::optional<Cartesian> complex_function(Op op, const Cartesian& z) {
  using namespace complex_maths;
  switch (op) {
    case Op::sqrt: return root(z);
    case Op::rsqrt: return reciprocal_root(z);
    case Op::exp: return exponential(z);
    case Op::expm1: return exponential_less_one(z);
    case Op::log: return logarithm(z);
    case Op::log1p: return logarithm_beyond_one(z);
    case Op::log2: return over(logarithm(z), ln2);
    case Op::log10: return over(logarithm(z), ln10);
    case Op::sinh: return hyperbolic_sine(z);
    case Op::cosh: return hyperbolic_cosine(z);
    case Op::tanh: return hyperbolic_tangent(z);
    case Op::sin: return over_i(hyperbolic_sine(times_i(z)));
    case Op::cos: return hyperbolic_cosine(times_i(z));
    case Op::tan: return over_i(hyperbolic_tangent(times_i(z)));
    case Op::asin: return Arcs(z).sine();
    case Op::acos: return Arcs(z).cosine();
    case Op::atan: return swapped(inverse_hyperbolic_tangent(swapped(z)));
    case Op::asinh: return swapped(Arcs(swapped(z)).sine());
    case Op::acosh: return Arcs(z).hyperbolic_cosine();
    case Op::atanh: return inverse_hyperbolic_tangent(z);
    default: return std::nullopt;
  }
}

// Where the argument has a cut, the slope is told from the value, which knows its side.
KILN_INLINE Array complex_slope(Op op, const Array& z, const Array& value) {
  using namespace complex_maths;
  switch (op) {
    case Op::sqrt: return 0.5 / value;
    case Op::rsqrt: return -0.5 * value / z;
    case Op::exp: return value;
    case Op::expm1: return exp(z);
    case Op::log: return 1 / z;
    case Op::log1p: return 1 / (1 + z);
    case Op::log2: return 1 / (z * ln2);
    case Op::log10: return 1 / (z * ln10);
    case Op::sinh: return cosh(z);
    case Op::cosh: return sinh(z);
    case Op::tanh: return 1 - square(value);
    case Op::sin: return cos(z);
    case Op::cos: return -sin(z);
    case Op::tan: return 1 + square(value);
    case Op::asin: return 1 / cos(value);
    case Op::acos: return -1 / sin(value);
    case Op::atan: return 1 / (1 + square(z));
    case Op::asinh: return 1 / cosh(value);
    case Op::acosh: return 1 / sinh(value);
    default: return 1 / ((1 - z) * (1 + z));
  }
}

}  // namespace kiln::detail
