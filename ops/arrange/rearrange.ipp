#pragma once

#include <algorithm>

#include "../../compiler/base/format.hpp"
#include "../core/composed.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../indexing/concat.hpp"
#include "../indexing/indexing.hpp"
#include "../reduce/cumulative.hpp"
#include "../reduce/reductions.hpp"
#include "../sort/sorting.hpp"
#include "rearrange.hpp"

namespace kiln {

namespace detail {

namespace rearranging {

/// `shape` with one axis `count` times as long.
inline Shape lengthened(std::string_view op, Shape shape, int axis, int64_t count) {
  if (count < 0) throw ShapeError(formatted("{}: the count {} is negative.", op, count));
  if (count > 0 && shape[axis] > max_elements / count) {
    throw ShapeError(
        formatted("{}: {} times axis {} of {} is past the limit of 2^56 elements.", op, count, axis, shape));
  }
  shape[axis] *= count;
  check_shape(op, shape);
  return shape;
}

/// A view of `x` as [outer, count, inner], in which each run of `inner` elements stands `count` times.
inline Array with_copies(const Array& x, const Shape& shape, int64_t count, int64_t inner) {
  if (shape.elements() == 0) return reshaped(x, shape);
  return view(x, shape, Layout::of({x.size() / inner, count, inner}, {inner, 0, 1}));
}

struct Padded {
  Padded(const Shape& from, const PadWidths& widths) : shape(from) {
    if (widths.axes.size() != 1 && std::ssize(widths.axes) != from.size()) {
      throw ShapeError(
          formatted("pad: there are widths for {} axes, but {} has {}.", widths.axes.size(), from, from.size()));
    }
    for (int axis = 0; axis < from.size(); ++axis) {
      const auto [first, last] = widths.axes[widths.axes.size() == 1 ? 0 : axis];
      if (std::min(first, last) < 0 || std::max(first, last) > max_elements) {
        throw ShapeError(formatted("pad: cannot add {} and {} elements to axis {} of {}.", first, last, axis, from));
      }
      before[axis] = first;
      shape[axis] += first + last;
    }
    check_shape("pad", shape);
  }

  Shape shape;
  std::array<int64_t, max_rank> before{};
};

/// A window on each line, written out twice. The compiler knows this form, and never stores it: see fuse/builder.ipp.
inline Array rolled(const Array& x, int axis, int64_t ahead) {
  const Shape& shape = shape_of(x);
  const Shape parts = around(shape, axis);
  const int64_t outer = parts[0], length = parts[1] * parts[2], shift = ahead * parts[2];
  const Array twice = view(x, {outer, 2, length}, Strides{length, 0, 1}, 0);
  return view(twice, shape, Layout::of({outer, length}, {2 * length, 1}, length - shift));
}

/// Brings any `place` into [0, size).
inline Array folded_in(const Array& place, int64_t size, PadMode mode) {
  if (mode == PadMode::edge || size == 1) return clip(place, 0, size - 1);
  if (mode == PadMode::wrap) return place % size;
  const int64_t period = mode == PadMode::reflect ? 2 * size - 2 : 2 * size;
  const Array phase = place % period;
  return minimum(phase, (mode == PadMode::reflect ? period : period - 1) - phase);
}

}  // namespace rearranging

KILN_INLINE const Shape& matrix_shape(std::string_view op, const Array& x) {
  if (x.ndim() < 2) throw ShapeError(formatted("{}: {} has fewer than two axes.", op, x.shape()));
  return shape_of(x);
}

KILN_INLINE Array diagonal_numbers(const Shape& shape) {
  const Shape matrix{shape[-2], shape[-1]};
  return view(iota({matrix[1]}, i64), matrix, Strides{0, 1}) - view(iota({matrix[0]}, i64), matrix, Strides{1, 0});
}

KILN_INLINE Array repeat_each(const Array& x, const Array& counts, std::optional<int> axis) {
  if (!axis) return repeat_each(reshaped(x, {x.size()}), counts, 0);
  const int64_t size = x.shape()[resolve_axis("repeat", *axis, x.shape())];
  if (!is_integer(counts.dtype()))
    throw TypeError(formatted("repeat: the counts must be integers, not {}.", counts.dtype()));
  const Array each = conform("repeat", counts, i64, {size}, &x);
  if (size == 0) return x;
  const Array ends = cumsum(each);
  const auto facts = stack({ends(-1), min(concat({each, ends}))}).to_vector<int64_t>();
  if (facts[1] < 0) throw ShapeError("repeat: a count is negative, or their sum overflows.");
  check_shape("repeat", {facts[0]});
  return take(x, searchsorted(ends, iota({facts[0]}, i64), Side::right), *axis);
}

}  // namespace detail

KILN_INLINE Array squeeze(const Array& x, const Axes& axes) {
  const Shape from = x.shape();
  const std::vector<int> named = axes.resolve("squeeze", from);
  Shape shape;
  for (int axis = 0; axis < from.size(); ++axis) {
    const bool chosen = std::ranges::count(named, axis) > 0;
    if (chosen && from[axis] != 1 && !axes.all()) {
      throw ShapeError(detail::formatted("squeeze: axis {} of {} does not have size 1.", axis, from));
    }
    if (!chosen || from[axis] != 1) shape.push_back(from[axis]);
  }
  return detail::reshaped(x, shape);
}

KILN_INLINE Array expand_dims(const Array& x, int axis) {
  const int at = detail::resolve_axis("expand_dims", axis, x.shape(), 1);
  return detail::reshaped(x, detail::spliced(x.shape(), at, at, {1}));
}

KILN_INLINE Array moveaxis(const Array& x, const Axes& from, const Axes& to) {
  const std::vector<int> sources = from.resolve("moveaxis", x.shape()), targets = to.resolve("moveaxis", x.shape());
  if (sources.size() != targets.size()) {
    throw ShapeError(detail::formatted("moveaxis: {} axes of {} are to move to {} places.", sources.size(), x.shape(),
                                       targets.size()));
  }
  constexpr int vacant = -1;
  std::vector<int> order(static_cast<size_t>(x.ndim()), vacant);
  for (size_t k = 0; k < sources.size(); ++k) order[targets[k]] = sources[k];
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (std::ranges::count(sources, axis) == 0) *std::ranges::find(order, vacant) = axis;
  }
  return transpose(x, order);
}

KILN_INLINE Array flip(const Array& x, const Axes& axes) {
  std::vector<Index> indices(static_cast<size_t>(x.ndim()), _);
  for (const int axis : axes.resolve("flip", x.shape())) indices[axis] = range(_, _, -1);
  return x(indices);
}

KILN_INLINE Array permute_dims(const Array& x, const Axes& order) { return transpose(x, order); }

KILN_INLINE Shape broadcast_shapes(const std::vector<Shape>& shapes) {
  Shape common;
  for (const Shape& shape : shapes) common = detail::broadcast_shapes("broadcast_shapes", common, shape);
  detail::check_shape("broadcast_shapes", common);
  return common;
}

KILN_INLINE Arrays broadcast_arrays(const Arrays& arrays) {
  Shape common;
  for (const Array& x : arrays) common = detail::broadcast_shapes("broadcast_arrays", common, x.shape());
  Arrays results;
  for (const Array& x : arrays) results.push_back(detail::broadcast("broadcast_arrays", x, common));
  return results;
}

KILN_INLINE Arrays unstack(const Array& x, int axis) {
  const int at = detail::resolve_axis("unstack", axis, x.shape());
  if (x.shape()[at] == 0) return {};
  Arrays slices = split(x, x.shape()[at], at);
  for (Array& slice : slices) slice = squeeze(slice, at);
  return slices;
}

// By a gather, which fuses into its consumer; two slices and a concat would be stored.
KILN_INLINE Array roll(const Array& x, Int shift, std::optional<int> axis) {
  if (!axis) return detail::reshaped(roll(detail::reshaped(x, {x.size()}), shift, 0), x.shape());
  const int along = detail::resolve_axis("roll", *axis, detail::shape_of(x));
  const int64_t size = detail::shape_of(x)[along];
  if (size == 0 || detail::exactly("roll", shift) % size == 0 || x.size() == 0) return x;
  const int64_t ahead = (shift.value % size + size) % size;
  detail::Composed call("roll", x, ahead, along);
  if (call.is_known()) return call.again();
  return call.gives(detail::with_derivative(
      detail::rearranging::rolled(x, along, ahead), {x},
      [=](const detail::Backward& back) { return Arrays{roll(back.cotangent(), -ahead, along)}; }));
}

KILN_INLINE Array tile(const Array& x, const Shape& counts) {
  using namespace detail::rearranging;
  Array tiled = x;
  while (tiled.ndim() < counts.size()) tiled = expand_dims(tiled);
  for (int axis = -1; axis >= -counts.size(); --axis) {
    const Shape from = tiled.shape();
    const int64_t run = detail::sub_shape(from, from.size() + axis, from.size()).elements();
    tiled = with_copies(tiled, lengthened("tile", from, axis, counts[axis]), counts[axis], run);
  }
  return tiled;
}

KILN_INLINE Array repeat(const Array& x, Int count, std::optional<int> axis) {
  using namespace detail::rearranging;
  if (!axis) return repeat(detail::reshaped(x, {x.size()}), count, 0);
  const int at = detail::resolve_axis("repeat", *axis, x.shape());
  return with_copies(x, lengthened("repeat", x.shape(), at, count.value), count.value,
                     detail::around(x.shape(), at)[2]);
}

KILN_INLINE Array pad(const Array& x, const PadWidths& widths, const Array& value) {
  const auto [shape, before] = detail::rearranging::Padded(x.shape(), widths);
  const detail::Strides strides = detail::dense_strides(shape);
  int64_t offset = 0;
  for (int axis = 0; axis < shape.size(); ++axis) offset += before[axis] * strides[axis];
  const Array border = detail::assignable("pad", x, {}, value);
  return detail::place(shape, broadcast_to(border, shape), std::array{detail::typed(x)},
                       std::array{detail::Layout::of(x.shape(), strides, offset)});
}

KILN_INLINE Array pad(const Array& x, const PadWidths& widths, PadMode mode) {
  const Shape from = x.shape();
  const auto [shape, before] = detail::rearranging::Padded(from, widths);
  Array padded = x;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == from[axis]) continue;
    if (from[axis] == 0)
      throw ShapeError(detail::formatted("pad: axis {} of {} has no element to pad with.", axis, from));
    const Array places = detail::iota({shape[axis]}, i64) - before[axis];
    padded = take(padded, detail::rearranging::folded_in(places, from[axis], mode), axis);
  }
  return padded;
}

KILN_INLINE Array matrix_transpose(const Array& x) {
  detail::matrix_shape("matrix_transpose", x);
  return swapaxes(x, -2, -1);
}

KILN_INLINE Array tril(const Array& x, Int diagonal) {
  return where(detail::diagonal_numbers(detail::matrix_shape("tril", x)) <= diagonal.value, x, false);
}

KILN_INLINE Array triu(const Array& x, Int diagonal) {
  return where(detail::diagonal_numbers(detail::matrix_shape("triu", x)) >= diagonal.value, x, false);
}

KILN_INLINE Array diagonal(const Array& x, Int offset) {
  const Shape& from = detail::matrix_shape("diagonal", x);
  const int last = from.size() - 2;
  const int64_t above = std::clamp(offset.value, -from[-2], from[-1]);
  const int64_t row = std::max<int64_t>(-above, 0), column = std::max<int64_t>(above, 0);
  detail::Strides strides = detail::dense_strides(from);
  strides[last] += 1;
  return detail::view(x, detail::spliced(from, last, last + 2, {std::min(from[-2] - row, from[-1] - column)}), strides,
                      row * from[-1] + column);
}

}  // namespace kiln
