// A sample is a weighted sum of a few pixels, its taps. They lie on an axis of their own, so all of them are one gather
// within one reduction, and their gradient is one scatter.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <string_view>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/scatter.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/between.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/indexing.hpp"
#include "../reduce/reductions.hpp"
#include "resample.hpp"

namespace kiln {

namespace detail::resampling {

/// Along one axis, as floats of [..., taps, points].
struct Taps {
  Array pixels, weights;
};

/// Around `positions` [..., 1, points], which count in pixels.
inline Taps taps_at(const Array& positions, Interpolation mode) {
  if (mode == Interpolation::nearest) return {round(positions), where(isnan(positions), positions, 1)};
  const int64_t count = mode == Interpolation::linear ? 2 : 4;
  const Array offsets = astype(iota({count, 1}, i32) - (count / 2 - 1), positions.dtype());
  const Array whole = floor(positions), beyond = positions - whole - offsets;
  // Not by abs(), which has no slope at a pixel's centre.
  const Array d = where(offsets <= 0, beyond, -beyond);
  if (mode == Interpolation::linear) return {whole + offsets, 1 - d};
  constexpr double a = -0.75;
  const Array inner = ((a + 2) * d - (a + 3)) * d * d + 1, outer = a * (d - 1) * square(d - 2);
  return {whole + offsets, where(offsets == 0 || offsets == 1, inner, outer)};
}

inline Array index_within(const Array& pixels, int64_t size) { return clip(astype(pixels, i64), 0, size - 1); }

/// The shape of interpolate()'s result.
inline Shape resized_shape(const Shape& from, const InterpolateOptions& options) {
  const auto refuse = [&](std::string_view reason) {
    throw ShapeError(formatted("interpolate: cannot resize {}: {}", from, reason));
  };
  const int axes = from.size() - 2, sizes = options.size.size(),
            factors = static_cast<int>(options.scale_factor.size());
  if (axes < 1) refuse("it needs an axis after those of the batch and the channels.");
  if ((sizes > 0) == (factors > 0)) refuse("give either a size or a scale_factor.");
  const int given = sizes + factors;
  if (given != 1 && given != axes) refuse(formatted("there are {} numbers for its last {} axes.", given, axes));
  if (options.align_corners && options.mode == Interpolation::nearest)
    refuse("align_corners is not for the nearest mode.");
  Shape shape = from;
  for (int axis = 2; axis < from.size(); ++axis) {
    const int k = (axis - 2) % given;
    const double size = sizes > 0 ? options.size[k] : std::floor(from[axis] * options.scale_factor[k]);
    if (from[axis] == 0 || !(size >= 1 && size <= max_elements))
      refuse(formatted("axis {} cannot go from {} elements to {}.", axis, from[axis], size));
    shape[axis] = static_cast<int64_t>(size);
  }
  check_shape("interpolate", shape);
  return shape;
}

/// The middle axis of `x` [outer, size, inner] as `count` pixels, each as large as `step` of the present ones.
inline Array resized(const Array& x, int64_t count, double step, const InterpolateOptions& options) {
  const int64_t size = shape_of(x)[1];
  // f32 tells 512 positions within a pixel apart up to here.
  const bool is_long = std::max(size, count) > 1 << 15 && node_of(x).context()->target().f64;
  const bool nearest = options.mode == Interpolation::nearest;
  const Array places = astype(iota({1, count}, i64), is_long || (x.dtype() == f64 && !nearest) ? f64 : f32);
  const auto pixels_at = [&](const Array& pixels) { return take_for("interpolate", x, index_within(pixels, size), 1); };
  if (nearest) return pixels_at(places * step);
  const Array positions =
      options.align_corners ? places * (count > 1 ? (size - 1.0) / (count - 1) : 0.0) : (places + 0.5) * step - 0.5;
  const Taps taps =
      taps_at(options.mode == Interpolation::linear ? clip(positions, 0, size - 1) : positions, options.mode);
  const Array values = wide_float(pixels_at(taps.pixels));
  const Array weights = reshaped(astype(taps.weights, values.dtype()), {shape_of(taps.weights)[0], count, 1});
  return sum(weighted(weights, values), 1);
}

/// `x` enlarged to `shape` by repeating its pixels, which is a view. None unless each factor is a power of two: with
/// another, PyTorch's rounding may choose other pixels.
inline std::optional<Array> repeated(const Array& x, const Shape& shape, const std::vector<double>& factors) {
  const Shape& from = shape_of(x);
  const Strides strides = dense_strides(from);
  Layout layout = Layout::strided(from[0] * from[1], strides[1]);
  for (int axis = 2; axis < from.size(); ++axis) {
    const int64_t times = shape[axis] / from[axis];
    const bool exact = factors.empty() || factors[(axis - 2) % factors.size()] == static_cast<double>(times);
    if (!exact || times * from[axis] != shape[axis] || !std::has_single_bit(static_cast<uint64_t>(times))) return {};
    if (!layout.append({from[axis], strides[axis]}) || !layout.append({times, 0})) return {};
  }
  return view(x, shape, layout);
}

/// Where the padding of an axis has what lies at `positions`. As in PyTorch, a position on the border has no slope.
inline Array brought_in(Array positions, int64_t size, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::zeros) return positions;
  const double low = options.align_corners ? 0 : -0.5, span = size - 1 - 2 * low;
  if (options.padding_mode == GridPadding::reflection && size > 1) {
    const Array phase = abs(positions - low) % (2 * span);
    positions = where(phase < span, phase, 2 * span - phase) + low;
  }
  return where(positions <= 0, 0, where(positions >= size - 1, size - 1, positions));
}

inline Taps grid_taps(const Array& coordinates, int64_t size, const GridSampleOptions& options) {
  const double half = 0.5 * (options.align_corners ? size - 1 : size);
  Array positions = (coordinates + 1) * half - (options.align_corners ? 0 : 0.5);
  // An infinity has no fraction. All taps are outside from here on.
  if (options.padding_mode != GridPadding::reflection) positions = clip(positions, -3, size + 2);
  if (options.mode != Interpolation::cubic) return taps_at(brought_in(positions, size, options), options.mode);
  const Taps taps = taps_at(positions, options.mode);
  return {brought_in(taps.pixels, size, options), taps.weights};
}

/// From `x` [n, c, pixels] and `places` [n, 1, m], which are in range, the result [n, c, m]. The gradient puts the
/// channels last, where they share one sort of the places.
inline Array picked(const Array& x, const Array& places) {
  const Shape& from = shape_of(x);
  const Array value = gather(x, iota({from[0], from[1], 1}, i64) * from[2] + places);
  return with_derivative(value, {x, places}, [](const Backward& back) {
    const Shape& shape = shape_of(back.inputs[0]);
    const Array updates = swapaxes(back.cotangent(), 1, 2);
    const Array table = scalar(0, updates.dtype(), {shape[0], shape[2], shape[1]}, &updates);
    const Array sums = scatter_along("grid_sample", ScatterMode::add, table, swapaxes(back.inputs[1], 1, 2), updates);
    back.sums[0]->add(swapaxes(sums, 1, 2), true);
    return Arrays();
  });
}

/// The shape of grid_sample()'s result.
inline Shape sampled_shape(const Shape& from, const Shape& grid) {
  const auto refuse = [&](std::string_view reason) {
    throw ShapeError(formatted("grid_sample: cannot sample {} at the grid {}: {}", from, grid, reason));
  };
  if (from.size() < 3) refuse("the input needs an axis after those of the batch and the channels.");
  if (grid.size() < 2 || grid[0] != from[0] || grid[-1] != from.size() - 2)
    refuse(formatted("the grid must be [{}, ..., {}].", from[0], from.size() - 2));
  if (sub_shape(from, 2, from.size()).elements() == 0) refuse("the images are empty.");
  const Shape shape = spliced(sub_shape(grid, 0, grid.size() - 1), 1, 1, {from[1]});
  check_shape("grid_sample", shape);
  return shape;
}

}  // namespace detail::resampling

KILN_INLINE Array interpolate(const Array& x, const InterpolateOptions& options) {
  using namespace detail;
  const Shape shape = resampling::resized_shape(x.shape(), options);
  if (options.mode != Interpolation::nearest) require_real("interpolate", x.dtype());
  const std::vector<double>& factors = options.scale_factor;
  if (options.mode == Interpolation::nearest && x.size() > 0) {
    if (std::optional<Array> larger = resampling::repeated(x, shape, factors)) return std::move(*larger);
  }
  Array result = x;
  // The axes that shrink go first, so that no middle array is larger than both ends.
  for (const bool grows : {false, true}) {
    for (int axis = shape.size() - 1; axis >= 2; --axis) {
      const Shape from = result.shape();
      if (shape[axis] == from[axis] || (shape[axis] > from[axis]) != grows) continue;
      const double step =
          factors.empty() ? static_cast<double>(from[axis]) / shape[axis] : 1 / factors[(axis - 2) % factors.size()];
      result = reshaped(resampling::resized(reshaped(result, around(from, axis)), shape[axis], step, options),
                        spliced(from, axis, axis + 1, {shape[axis]}));
    }
  }
  return options.mode == Interpolation::nearest ? result : astype(result, float_result("interpolate", {&x}));
}

KILN_INLINE Array grid_sample(const Array& x, const Array& grid, const GridSampleOptions& options) {
  using namespace detail;
  const Shape from = x.shape(), shape = resampling::sampled_shape(from, grid.shape());
  if (!is_float(grid.dtype()))
    throw TypeError(detail::formatted("grid_sample: the grid must be floats, not {}.", grid.dtype()));
  const DType dtype = float_result("grid_sample", {&x, &grid}), wide = wide_dtype(dtype);
  const int64_t n = from[0], points = sub_shape(shape, 2, shape.size()).elements(), axes = from.size() - 2;
  const Array coordinates = reshaped(astype(grid, wide), {n, 1, 1, points, axes});

  // [n, the taps so far, 1, points] meets the next axis's [n, 1, taps, points].
  Array places = 0, weights = 1, outside = false;
  int64_t pixels = 1, count = 1;
  for (int k = 0; k < axes; ++k) {
    const int64_t size = from[-1 - k];
    const resampling::Taps taps = resampling::grid_taps(coordinates(ellipsis, k), size, options);
    count *= shape_of(taps.pixels)[2];
    places = reshaped(places + resampling::index_within(taps.pixels, size) * pixels, {n, count, 1, points});
    weights = reshaped(weights * taps.weights, {n, count, 1, points});
    outside = reshaped(outside || taps.pixels < 0 || taps.pixels > size - 1, {n, count, 1, points});
    pixels *= size;
  }
  const auto by_tap = [&](const Array& each) { return reshaped(each, {n, 1, count, points}); };
  const Array found = resampling::picked(reshaped(x, {n, from[1], pixels}), reshaped(places, {n, 1, count * points}));
  Array values = reshaped(astype(found, wide), {n, from[1], count, points});
  if (options.padding_mode == GridPadding::zeros) values = where(by_tap(outside), 0, values);
  return astype(reshaped(sum(weighted(by_tap(weights), values), 2), shape), dtype);
}

}  // namespace kiln
