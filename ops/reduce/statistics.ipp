#pragma once

#include <algorithm>
#include <cmath>

#include "../../compiler/base/error.hpp"
#include "../core/composed.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "line_runs.hpp"
#include "statistics.hpp"

namespace kiln {

namespace detail::statistics {

inline double degrees_of_freedom(const Deviations& deviations, double correction) {
  return std::max(static_cast<double>(deviations.count) - correction, 0.0);
}

/// With a gradient of 0 at 0, as PyTorch has it.
inline Array power(const Array& x, double exponent) {
  const Array zero = x == 0, safe = where(zero, 1, x);
  return where(zero, exponent > 0 ? 0 : INFINITY, exponent == 0.5 ? sqrt(safe) : pow(safe, exponent));
}

/// In one pass, which sums the squares as they are, shrunk and magnified. The one that kept its range is used.
inline Array euclidean_norm(const Array& x, const Axes& axes) {
  const int range = x.dtype() == f64 ? 1024 : 128;  // of the exponents
  const double factor = std::ldexp(1, range / 16 * 11), quarter = std::ldexp(1, range / 4);
  const auto squares = [&](const Array& each) { return fold("norm", Op::add, square(each), axes, keepdims); };
  const Array plain = squares(x), large = isinf(plain), small = plain < 1 / (quarter * quarter);
  // Ordinary numbers count for nothing in the shrunk sum, and would take a processor's slow path for subnormal ones.
  const Array shrunk = squares(maximum(abs(x), quarter) * (1 / factor));
  const Array root = sqrt(where(large, shrunk, where(small, squares(x * factor), plain)));
  return with_derivative(
      where(large, root * factor, where(small, root * (1 / factor), root)), {x}, [](const Backward& back) {
        return Arrays{weighted(back.cotangent(), back.inputs[0] / where(back.output() == 0, 1, back.output()))};
      });
}

/// The powers are of ratios to the element that weighs most, unless the order is so small that they keep their range.
inline Array power_norm(const Array& x, const Axes& axes, double order) {
  const auto root_of_powers = [&](const Array& sizes) {
    return power(fold("norm", Op::add, power(sizes, order), axes, keepdims), 1 / order);
  };
  if (std::abs(order) < 1) return root_of_powers(abs(x));
  const Array heaviest = fold("norm", order > 0 ? Op::maximum : Op::minimum, abs(stop_gradient(x)), axes, keepdims);
  const Array unit = where(heaviest > 0 && isfinite(heaviest), heaviest, 1);
  return root_of_powers(abs(x) / unit) * unit;
}

struct Moments {
  Array sum, squares;
};

/// The sums of x * whole.scale - whole.mean * whole.scale, and of its squares. Each run's squares are those about its
/// own mean, and those of that mean. Neither is negative, so nothing cancels.
inline Moments moments_by_runs(std::string_view op, const LineRuns& runs, const Deviations& whole, double least) {
  const Deviations own(op, runs.terms, LineRuns::along, least);
  const Array scale = runs.of_lines(whole.scale), ratio = scale / own.scale;
  const Array centre = own.mean * scale - runs.of_lines(whole.mean) * scale + own.error * ratio;
  const Array weighty = centre * runs.length();
  const auto total = [&](const Array& each) { return reshaped(sum(each, LineRuns::across), whole.mean.shape()); };
  return {total(weighty), total(own.squares * ratio * ratio + weighty * centre)};
}

}  // namespace detail::statistics

KILN_INLINE Array detail::spread_alike(std::string_view op, const Array& x, const Axes& axes) {
  require_real(op, x.dtype());
  if (!is_integer(x.dtype()) || size_of(x.dtype()) < 4) return wide_float(x);
  return integer_distance(x, fold(op, Op::minimum, x, axes, keepdims));
}

// In two passes, which lose no digits to a large mean. The second also finds what rounding took from that mean.
KILN_INLINE detail::Deviations::Deviations(std::string_view op, const Array& x, const Axes& axes, double least)
    : count(fold_length(op, x.shape(), axes)) {
  mean = kiln::mean(x, axes, keepdims);
  const Array power = logb(maximum(fold(op, Op::maximum, abs(x), axes, keepdims), least));
  scale = ldexp(1, minimum(maximum(power, -24), 32) - power);
  const Array rough = x * scale - mean * scale;
  Array total, excess;
  if (const auto runs = LineRuns::of(x, axes)) {
    const statistics::Moments moments = statistics::moments_by_runs(op, *runs, *this, least);
    total = with_derivative(moments.squares, {rough}, [](const Backward& back) {
      return Arrays{weighted(2 * back.cotangent(), back.inputs[0])};
    });
    excess = stop_gradient(moments.sum);
  } else {
    total = sum(square(rough), axes, keepdims);
    excess = stop_gradient(sum(rough, axes, keepdims));
  }
  error = excess / count;
  each = rough - error;
  squares = with_derivative(maximum(total - excess * error, 0), {total},
                            [](const Backward& back) { return back.cotangents; });
}

KILN_INLINE Array var(const Array& x, const Axes& axes, Dims dims, double correction) {
  using namespace detail;
  Composed call("var", x, axes, dims, correction);
  if (call.is_known()) return call.again();
  if (is_complex(x.dtype())) return var(x.real(), axes, dims, correction) + var(x.imag(), axes, dims, correction);
  const Array wide = spread_alike("var", x, axes);
  const Deviations deviations("var", wide, axes);
  const Array& scale = deviations.scale;
  const double divisor = statistics::degrees_of_freedom(deviations, correction);
  // The square of the scale may be out of range, so the gradient must not pass through it.
  const Array variance = with_derivative(
      deviations.squares / divisor / scale / scale, {wide, deviations.each, scale}, [divisor](const Backward& back) {
        return Arrays{weighted(back.cotangent() / (divisor / 2) / back.inputs[2], back.inputs[1])};
      });
  return call.gives(rounded_like(with_dims(variance, x.shape(), axes, dims), x));
}

KILN_INLINE Array std(const Array& x, const Axes& axes, Dims dims, double correction) {
  using namespace detail;
  Composed call("std", x, axes, dims, correction);
  if (call.is_known()) return call.again();
  if (is_complex(x.dtype()))
    return hypot(kiln::std(x.real(), axes, dims, correction), kiln::std(x.imag(), axes, dims, correction));
  const Deviations deviations("std", spread_alike("std", x, axes), axes);
  const Array root =
      statistics::power(deviations.squares / statistics::degrees_of_freedom(deviations, correction), 0.5);
  return call.gives(rounded_like(with_dims(root / deviations.scale, x.shape(), axes, dims), x));
}

KILN_INLINE Array norm(const Array& x, const Axes& axes, Dims dims, double order) {
  using namespace detail;
  Composed call("norm", x, axes, dims, order);
  if (call.is_known()) return call.again();
  if (std::isnan(order)) throw Error("norm: the order cannot be NaN.");
  const Array wide = wide_float(is_complex(x.dtype()) ? abs(x) : x);
  const auto over_axes = [&](Op op, const Array& terms) { return fold("norm", op, terms, axes, keepdims); };
  const auto wide_norm = [&] {
    if (order == -INFINITY) return min(abs(wide), axes, keepdims);
    if (order == INFINITY) return over_axes(Op::maximum, abs(wide));
    if (order == 0) return astype(over_axes(Op::add, astype(wide != 0, i64)), wide.dtype());
    if (order == 1) return over_axes(Op::add, abs(wide));
    return order == 2 ? statistics::euclidean_norm(wide, axes) : statistics::power_norm(wide, axes, order);
  };
  const Array kept = wide_norm();
  return call.gives(rounded_like(with_dims(kept, x.shape(), axes, dims), x));
}

KILN_INLINE Array count_nonzero(const Array& x, const Axes& axes, Dims dims) {
  return detail::fold("count_nonzero", detail::Op::add, astype(astype(x, boolean), i64), axes, dims);
}

}  // namespace kiln
