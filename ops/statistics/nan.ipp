#pragma once

#include <cmath>
#include <string_view>

#include "../../compiler/base/format.hpp"
#include "../core/rule.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/indexing.hpp"
#include "../reduce/statistics.hpp"
#include "nan.hpp"

namespace kiln {

namespace detail::skipping {

/// `x` with `filler` for each NaN. An error in the axes names `op`.
inline Array filled_in(std::string_view op, const Array& x, const Axes& axes, double filler) {
  fold_length(op, x.shape(), axes);
  return is_inexact(x.dtype()) ? where(isnan(x), filler, x) : x;
}

/// How many are not NaN, as floats like `wide`.
inline Array count_of(const Array& wide, const Axes& axes, Dims dims) {
  return astype(count_nonzero(!isnan(wide), axes, dims), wide.dtype());
}

inline Array extreme(std::string_view op, Op choice, const Array& x, const Axes& axes, Dims dims) {
  if (fold_length(op, x.shape(), axes) == 0)
    throw ShapeError(formatted("{}: an axis of {} has size 0, so there is no element to choose.", op, x.shape()));
  if (!is_float(x.dtype())) return fold(op, choice, x, axes, dims);
  const Array filled = filled_in(op, x, axes, choice == Op::minimum ? INFINITY : -INFINITY);
  // Equal extremes share the gradient. The fold's own rule would give a share to a filler that ties with an infinity.
  const Array found =
      with_derivative(fold(op, choice, filled, axes, keepdims), {filled, x}, [axes](const Backward& back) {
        const Array hit = back.inputs[1] == back.output();
        const Array ties = sum(astype(hit, back.output().dtype() == f64 ? f64 : f32), axes, keepdims);
        return Arrays{where(hit, astype(back.cotangent() / maximum(ties, 1), back.output().dtype()), 0)};
      });
  return with_dims(where(all(isnan(x), axes, keepdims), NAN, found), x.shape(), axes, dims);
}

/// The first place of the extreme. Seeking that of the filled array could find a NaN's, among infinities.
inline Array place_of(std::string_view op, const char* complaint, Op choice, const Array& x, const Axes& axes,
                      Dims dims) {
  const Array hit = x == extreme(op, choice, x, axes, keepdims), places = argmax(hit, axes, dims);
  if (!is_float(x.dtype())) return places;
  const int64_t length = fold_length(op, x.shape(), axes);
  return wrapped(complaint, where(any(hit, axes, dims), places, length), length);
}

/// As Deviations, with 0 for each NaN. The axes are kept.
struct Spread {
  Spread(std::string_view op, const Array& x, const Axes& axes, double correction)
      : wide(spread_alike(op, x, axes)), scale(Deviations(op, filled_in(op, wide, axes, 0), axes).scale) {
    const Array missing = isnan(wide), count = count_of(wide, axes, keepdims);
    const Array rough = where(missing, 0, wide * scale - stop_gradient(nanmean(wide, axes, keepdims)) * scale);
    each = where(missing, 0, rough - sum(rough, axes, keepdims) / count);
    defined = count > 0 && count > correction;
    freedom = where(defined, count - correction, 1);
  }

  Array wide, scale, each, defined, freedom;
};

}  // namespace detail::skipping

KILN_INLINE Array nansum(const Array& x, const Axes& axes, Dims dims) {
  return sum(detail::skipping::filled_in("nansum", x, axes, 0), axes, dims);
}

KILN_INLINE Array nanprod(const Array& x, const Axes& axes, Dims dims) {
  return prod(detail::skipping::filled_in("nanprod", x, axes, 1), axes, dims);
}

KILN_INLINE Array nanmean(const Array& x, const Axes& axes, Dims dims) {
  using namespace detail;
  const double shrink = headroom(fold_length("nanmean", x.shape(), axes));
  if (is_complex(x.dtype())) return nansum(x, axes, dims) / count_nonzero(!isnan(x), axes, dims);
  if (!is_float(x.dtype())) return mean(x, axes, dims);
  const Array wide = wide_float(x), terms = skipping::filled_in("nanmean", wide, axes, 0);
  const Array total = sum(terms, axes, dims), count = skipping::count_of(wide, axes, dims);
  const Array average = with_derivative(averaged(total, sum(terms * shrink, axes, dims), shrink, count), {total, count},
                                        [](const Backward& back) { return Arrays{back.cotangent() / back.inputs[1]}; });
  return rounded_like(average, x);
}

KILN_INLINE Array nanmin(const Array& x, const Axes& axes, Dims dims) {
  return detail::skipping::extreme("nanmin", detail::Op::minimum, x, axes, dims);
}
KILN_INLINE Array nanmax(const Array& x, const Axes& axes, Dims dims) {
  return detail::skipping::extreme("nanmax", detail::Op::maximum, x, axes, dims);
}

KILN_INLINE Array nanvar(const Array& x, const Axes& axes, Dims dims, double correction) {
  using namespace detail;
  const auto [wide, scale, each, defined, freedom] = skipping::Spread("nanvar", x, axes, correction);
  // The square of the scale may be out of range, so the gradient must not pass through it.
  const Array variance = with_derivative(
      sum(square(each), axes, keepdims) / freedom / scale / scale, {wide, each, scale, freedom},
      [](const Backward& back) {
        return Arrays{weighted(back.cotangent() / (back.inputs[3] / 2), back.inputs[1]) / back.inputs[2]};
      });
  return rounded_like(with_dims(where(defined, variance, NAN), x.shape(), axes, dims), x);
}

KILN_INLINE Array nanstd(const Array& x, const Axes& axes, Dims dims, double correction) {
  using namespace detail;
  const skipping::Spread spread("nanstd", x, axes, correction);
  const Array root = norm(spread.each, axes, keepdims) / sqrt(spread.freedom) / spread.scale;
  return rounded_like(with_dims(where(spread.defined, root, NAN), x.shape(), axes, dims), x);
}

KILN_INLINE Array nanargmin(const Array& x, const Axes& axes, Dims dims) {
  return detail::skipping::place_of("nanargmin", "nanargmin, of nothing but NaN", detail::Op::minimum, x, axes, dims);
}
KILN_INLINE Array nanargmax(const Array& x, const Axes& axes, Dims dims) {
  return detail::skipping::place_of("nanargmax", "nanargmax, of nothing but NaN", detail::Op::maximum, x, axes, dims);
}

}  // namespace kiln
