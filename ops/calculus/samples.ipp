#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/between.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/concat.hpp"
#include "../indexing/indexing.hpp"
#include "../reduce/reductions.hpp"
#include "../sort/sorting.hpp"
#include "samples.hpp"

namespace kiln {

namespace detail::sampled {

/// Values along one axis, and where they lie.
class Samples {
 public:
  Samples(std::string_view op, const Array& y, const Array& spacing, int along)
      : axis(resolve_axis(op, along, y.shape())),
        size(y.shape()[axis]),
        dtype(float_result(op, {&y, &spacing})),
        wide(wide_dtype(dtype)),
        even(spacing.ndim() == 0),
        op_(op),
        y_(y) {
    if (even) {
      if (spacing.detail_weak() && fit_of(spacing, wide) == Fit::out_of_range) {
        throw TypeError(formatted("{}: {} cannot hold the spacing {}. Use f64, or another unit.", op, wide,
                                  as_double(*spacing.detail_weak())));
      }
      spacing_ = conform(op, spacing, wide, {}, &y);
      return;
    }
    Shape shape = spacing.shape();
    if (spacing.ndim() == 1) {
      shape = std::vector<int64_t>(static_cast<size_t>(y.ndim()), 1);
      shape[axis] = spacing.size();
    }
    if (shape.size() != y.ndim() || shape[axis] != size || broadcast_shapes(op, shape, y.shape()) != y.shape()) {
      throw ShapeError(
          formatted("{}: coordinates of {} do not fit axis {} of {}.", op, spacing.shape(), along, y.shape()));
    }
    spacing_ = reshaped(spacing, shape);
  }

  /// Neighbouring samples.
  struct Window {
    int64_t first, count;
    Window operator+(int64_t shift) const { return {first + shift, count}; }
  };

  Array values(Window at) const { return part(y_, at); }

  // From each sample to the one `reach` after it.
  Gap rise(Window at, int reach) const { return Gap::of(op_, values(at + reach), values(at), wide); }
  Gap run(Window at, int reach) const {
    if (even) return {spacing_ * reach, spacing_ * (reach / 2.0)};
    return Gap::of(op_, part(spacing_, at + reach), part(spacing_, at), wide);
  }

  int axis;
  int64_t size;
  DType dtype, wide;
  bool even;

 private:
  Array part(const Array& x, Window at) const {
    std::vector<Index> indices(static_cast<size_t>(axis), _);
    indices.push_back(range(at.first, at.first + at.count));
    return x(indices);
  }

  std::string_view op_;
  Array y_, spacing_;
};

/// The slope of the parabola through three samples, at the first, the second or the third: `point` is 0, 1 or 2.
inline Array parabola_slope(const Samples& samples, Samples::Window at, int point) {
  const Gap early = samples.run(at, 1), late = samples.run(at + 1, 1), both = samples.run(at, 2);
  const Array of_late = point == 0 ? -(early / both) : point == 1 ? early / both : 1 + late / both;
  const Array of_early = point == 0 ? 1 + early / both : point == 1 ? late / both : -(late / both);
  // The slopes of the two chords may overflow where this does not.
  const auto shrunk_by = [&](double shrink) {
    const auto chord = [&](const Gap& rise, const Gap& run) {
      return Gap{rise.whole * shrink, rise.half * shrink} / run;
    };
    return between(chord(samples.rise(at, 1), early), chord(samples.rise(at + 1, 1), late), of_early, of_late);
  };
  constexpr double shrink = 0x1p-64;
  return averaged(shrunk_by(1), shrunk_by(shrink), shrink, 1);
}

}  // namespace detail::sampled

KILN_INLINE Array gradient(const detail::Yielding& y, const detail::Yielding& spacing, std::optional<int> axis,
                           int edge_order) {
  using namespace detail;
  if (!axis && y.ndim() != 1)
    throw ShapeError(
        detail::formatted("gradient: {} is not a vector. Name an axis, as in gradient(y, 1, axis).", y.shape()));
  if (edge_order != 1 && edge_order != 2)
    throw Error(detail::formatted("gradient: the order at the edges is 1 or 2, not {}.", edge_order));
  const sampled::Samples samples("gradient", y, spacing, axis.value_or(0));
  const int64_t size = samples.size;
  if (size <= edge_order) {
    throw ShapeError(detail::formatted("gradient: axis {} of {} has fewer than the {} samples that its edges need.",
                                       samples.axis, y.shape(), edge_order + 1));
  }
  const auto chord = [&](sampled::Samples::Window at, int reach) {
    return samples.rise(at, reach) / samples.run(at, reach);
  };
  Arrays parts{edge_order == 1 ? chord({0, 1}, 1) : sampled::parabola_slope(samples, {0, 1}, 0),
               samples.even ? chord({0, size - 2}, 2) : sampled::parabola_slope(samples, {0, size - 2}, 1),
               edge_order == 1 ? chord({size - 2, 1}, 1) : sampled::parabola_slope(samples, {size - 3, 1}, 2)};
  for (Array& part : parts) part = astype(part, samples.dtype);
  return concat(parts, samples.axis);
}

KILN_INLINE Array trapezoid(const Array& y, const Array& spacing, int axis) {
  using namespace detail;
  const sampled::Samples samples("trapezoid", y, spacing, axis);
  const sampled::Samples::Window at{0, std::max<int64_t>(samples.size - 1, 0)};
  const Array half = conform("trapezoid", 0.5, samples.wide, {}, &y);
  const Array height = between(samples.values(at), samples.values(at + 1), half, half);
  const Gap width = samples.run(at, 1);
  const double shrink = headroom(at.count);
  const Array area = averaged(sum(height * width.whole, axis), sum(height * shrink * width.half, axis), shrink / 2, 1);
  return astype(area, samples.dtype);
}

KILN_INLINE Array interp(const Array& x, const Array& xp, const Array& fp, const std::optional<Array>& left,
                         const std::optional<Array>& right) {
  using namespace detail;
  if (xp.ndim() != 1 || xp.shape() != fp.shape() || xp.size() == 0) {
    throw ShapeError(detail::formatted("interp: xp and fp must be vectors of one size above 0, not {} and {}.",
                                       xp.shape(), fp.shape()));
  }
  common_dtype("interp", std::array{&x, &xp});
  const DType dtype = float_result("interp", {&x, &xp, &fp}), wide = wide_dtype(dtype);
  // A number is rounded to the dtype that it is compared with, which must be the one that it is subtracted in.
  const Array knots = is_float(xp.dtype()) && x.detail_weak() ? astype(xp, wide) : xp;
  const Array after = searchsorted(knots, x, Side::right), lower = maximum(after - 1, 0);
  const Array upper = minimum(after, xp.size() - 1);
  const Array x0 = take(xp, lower, 0), x1 = take(xp, upper, 0), y0 = take(fp, lower, 0);
  const Gap run = Gap::of("interp", x1, x0, wide);
  const Array line =
      between(y0, take(fp, upper, 0), Gap::of("interp", x1, x, wide) / run, Gap::of("interp", x, x0, wide) / run);
  Array y = astype(where(lower == upper, astype(y0, wide), line), dtype);
  if (left) y = where(after == 0, conform("interp", *left, dtype, x.shape(), &xp), y);
  if (right) y = where(x > knots(-1), conform("interp", *right, dtype, x.shape(), &xp), y);
  return is_float(x.dtype()) ? where(isnan(astype(x, wide)), NAN, y) : y;
}

}  // namespace kiln
