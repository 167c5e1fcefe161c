#pragma once

#include <array>
#include <cmath>
#include <numbers>
#include <span>
#include <string_view>
#include <vector>

#include "../core/rule.hpp"
#include "between.hpp"
#include "elementwise.hpp"
#include "range.hpp"
#include "special.hpp"

namespace kiln {

namespace detail::special_functions {

using std::numbers::pi;

/// `f` of x as f32 or f64, rounded once to the dtype of floats.
inline Array in_wide(std::string_view op, const Array& x, Array (*f)(const Array&)) {
  require_real(op, x.dtype());
  return astype(f(astype(x, wide_dtype(x.dtype()))), is_float(x.dtype()) ? x.dtype() : f32);
}

/// With the constant term first.
inline Array polynomial(std::span<const double> coefficients, const Array& x) {
  Array value = coefficients.back();
  for (size_t k = coefficients.size() - 1; k-- > 0;) value = value * x + coefficients[k];
  return value;
}

/// Of erfinv, where its value is `root`.
inline Array inverse_erf_slope(const Array& root) { return exp(root * root) * (0.5 / std::numbers::inv_sqrtpi); }

/// Winitzki's closed form is within 0.2%. Each step then takes the Taylor series about that point to the third order.
inline Array inverse_erf(const Array& x) {
  constexpr double a = 0.147;
  const Array size = abs(x), depth = -log1p(-(x * x)), shift = 2 / (pi * a) - depth * 0.5, scaled = depth * (1 / a);
  Array root = sqrt(scaled / (sqrt(shift * shift + scaled) + shift));
  for (int step = 0; step < (x.dtype() == f64 ? 2 : 1); ++step) {
    const Array u = where(size < 0.5, size - erf(root), erfc(root) - (1 - size)) * inverse_erf_slope(root);
    root = root + u * (1 + u * (root + u * (1 + 4 * (root * root)) * (1.0 / 3)));
  }
  return with_derivative(copysign(where(size == 1, INFINITY, root), x), {x}, [](const Backward& back) {
    return Arrays{weighted(back.cotangent(), inverse_erf_slope(back.output()))};
  });
}

inline Array to_the(int power, const Array& x) { return power == 1 ? x : to_the(power - 1, x) * x; }

/// zeta() of x >= 0: a few terms as they are, and the rest by the Euler-Maclaurin formula.
inline Array zeta_of_positive(int s, const Array& x) {
  static constexpr std::array bernoulli{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
  const int terms = x.dtype() == f64 ? 10 : 6, corrections = x.dtype() == f64 ? 7 : 3;
  std::vector<double> series;
  double factor = s / 2.0;  // s (s + 1) ... (s + k - 2) / k!
  for (int k = 2; k <= 2 * corrections; k += 2) {
    series.push_back(bernoulli[series.size()] * factor);
    factor *= (s + k - 1.0) * (s + k) / ((k + 1) * (k + 2));
  }
  const Array rest = x + terms, r = 1 / rest;
  Array total = to_the(s, r) * (0.5 + r * polynomial(series, r * r));
  for (int k = terms - 1; k >= 0; --k) total = total + to_the(s, 1 / (k == 0 ? x : x + k));
  return s == 1 ? total - log(rest) : total + to_the(s - 1, r) / (s - 1);
}

/// The sum of (x + k)^-s over all integers k. For s = 1 it is c = pi cot(pi x), and since c' = -(pi^2 + c^2), each of
/// the others is a polynomial in c.
inline Array two_sided_zeta(int s, const Array& x) {
  std::vector<double> coefficients{0, 1};
  for (int order = 1; order < s; ++order) {
    std::vector<double> next(coefficients.size() + 1);
    for (int k = 1; k <= order; ++k) {
      next[k - 1] += coefficients[k] * k / order * pi * pi;
      next[k + 1] += coefficients[k] * k / order;
    }
    coefficients = next;
  }
  const Array offset = x - round(x), total = polynomial(coefficients, pi / tan(offset * pi));
  return s % 2 == 0 ? total : where(offset == 0, NAN, total);  // the two sides of the pole have different signs
}

/// Hurwitz's function: the sum of (x + k)^-s over k >= 0. For s = 1, where that diverges, it is -digamma(x).
inline Array zeta(int s, const Array& x) {
  const Array mirrored = x < 0, upper = zeta_of_positive(s, where(mirrored, 1 - x, x));
  const Array value = where(mirrored, two_sided_zeta(s, x) + (s % 2 == 0 ? -upper : upper), upper);
  return with_derivative(value, {x}, [s](const Backward& back) {
    return Arrays{weighted(back.cotangent(), zeta(s + 1, back.inputs[0]) * -s)};
  });
}

}  // namespace detail::special_functions

KILN_INLINE Array erfc(const detail::Yielding& x) { return detail::apply(detail::Op::erfc, {&x}); }
KILN_INLINE Array lgamma(const detail::Yielding& x) { return detail::apply(detail::Op::lgamma, {&x}); }

KILN_INLINE Array erfinv(const detail::Yielding& x) {
  return detail::special_functions::in_wide("erfinv", x, detail::special_functions::inverse_erf);
}

KILN_INLINE Array digamma(const detail::Yielding& x) {
  using namespace detail::special_functions;
  return in_wide("digamma", x, [](const Array& wide) { return -zeta(1, wide); });
}

}  // namespace kiln
