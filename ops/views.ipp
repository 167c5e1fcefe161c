#pragma once

#include <algorithm>
#include <numeric>

#include "../compiler/graph/format.hpp"
#include "elementwise.hpp"
#include "primitives.hpp"
#include "views.hpp"

namespace kiln {

namespace detail {

KILN_INLINE Shape sub_shape(const Shape& shape, int first, int last) {
  Shape part;
  for (int axis = first; axis < last; ++axis) part.push_back(shape[axis]);
  return part;
}

KILN_INLINE Shape spliced(const Shape& shape, int first, int last, const Shape& middle) {
  Shape result = sub_shape(shape, 0, first);
  for (const int64_t size : middle) result.push_back(size);
  for (int axis = last; axis < shape.size(); ++axis) result.push_back(shape[axis]);
  return result;
}

KILN_INLINE Shape around(const Shape& shape, int axis) {
  return {sub_shape(shape, 0, axis).elements(), shape[axis], sub_shape(shape, axis + 1, shape.size()).elements()};
}

KILN_INLINE Array broadcast(std::string_view op, const Array& x, const Shape& shape) {
  const Shape& from = shape_of(x);
  const Strides dense = dense_strides(from);
  const int added = shape.size() - from.size();
  Strides strides{};
  for (int axis = 0; axis < from.size(); ++axis) {
    if (added < 0 || (from[axis] != 1 && from[axis] != shape[added + axis])) {
      throw ShapeError(fmt::format("{}: cannot broadcast {} to {}.", op, from, shape));
    }
    strides[added + axis] = from[axis] == 1 ? 0 : dense[axis];
  }
  check_shape(op, shape);
  return view(x, shape, strides);
}

namespace joining {

inline Array permuted(const Array& x, std::span<const int> order) {
  const Shape& from = shape_of(x);
  const Strides dense = dense_strides(from);
  Shape shape;
  Strides strides{};
  for (const int axis : order) {
    strides[shape.size()] = dense[axis];
    shape.push_back(from[axis]);
  }
  return view(x, shape, strides);
}

/// Lays the parts side by side along `axis`, which is a new one if they are `stacked`.
inline Array join(std::string_view op, const Arrays& parts, int axis, bool stacked) {
  if (parts.empty()) throw ShapeError(fmt::format("{}: there are no arrays to join.", op));
  const Shape& first = shape_of(parts[0]);
  const int at = resolve_axis(op, axis, first, stacked ? 1 : 0);
  const auto own_shape = [&](const Array& part) { return stacked ? spliced(first, at, at, {1}) : shape_of(part); };
  Shape shape = own_shape(parts[0]);
  shape[at] = 0;
  std::vector<const Array*> operands;
  for (const Array& part : parts) {
    Shape others = shape_of(part);
    if (!stacked && others.size() == first.size()) others[at] = first[at];
    if (others != first) {
      throw ShapeError(fmt::format("{}: cannot join {} and {} along axis {}: the other sizes must agree.", op, first,
                                   shape_of(part), axis));
    }
    shape[at] += own_shape(part)[at];
    check_shape(op, shape);
    operands.push_back(&part);
  }
  const DType dtype = common_dtype(op, operands);
  const Strides strides = dense_strides(shape);
  Arrays pieces;
  std::vector<Layout> layouts;
  int64_t start = 0;
  for (const Array& part : parts) {
    const Shape own = own_shape(part);
    pieces.push_back(conform(op, part, dtype, shape_of(part)));
    layouts.push_back(Layout::of(own, strides, start * strides[at]));
    start += own[at];
  }
  return place(shape, {}, std::move(pieces), std::move(layouts));
}

}  // namespace joining
}  // namespace detail

KILN_INLINE Array reshape(const Array& x, Shape shape) {
  const Shape asked = shape;
  const auto* free = std::ranges::find(asked, -1);
  const int axis = static_cast<int>(free - asked.begin());
  if (free != asked.end()) shape[axis] = 1;
  if (std::ranges::count(shape, -1) == 0) detail::check_shape("reshape", shape);
  if (free != asked.end()) shape[axis] = shape.elements() > 0 ? x.size() / shape.elements() : -1;
  if (std::ranges::count(shape, -1) > 0 || shape.elements() != x.size()) {
    throw ShapeError(fmt::format("reshape: cannot arrange the {} elements of {} as {}.", x.size(), x.shape(), asked));
  }
  return detail::reshaped(x, shape);
}

KILN_INLINE Array transpose(const Array& x, const Axes& order) {
  std::vector<int> axes = order.resolve("transpose", detail::shape_of(x));
  if (order.all()) std::ranges::reverse(axes);
  if (std::ssize(axes) != x.ndim()) {
    throw ShapeError(
        fmt::format("transpose: the order names {} axes, but {} has {}.", axes.size(), x.shape(), x.ndim()));
  }
  return detail::joining::permuted(x, axes);
}

KILN_INLINE Array swapaxes(const Array& x, int first, int second) {
  const Shape& shape = detail::shape_of(x);
  std::array<int, max_rank> axes{};
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[detail::resolve_axis("swapaxes", first, shape)],
            axes[detail::resolve_axis("swapaxes", second, shape)]);
  return detail::joining::permuted(x, std::span(axes).first(shape.size()));
}

KILN_INLINE Array broadcast_to(const Array& x, const Shape& shape) {
  return detail::broadcast("broadcast_to", x, shape);
}

KILN_INLINE Array concat(const Arrays& parts, int axis) { return detail::joining::join("concat", parts, axis, false); }
KILN_INLINE Array stack(const Arrays& parts, int axis) { return detail::joining::join("stack", parts, axis, true); }

KILN_INLINE Arrays split(const Array& x, int64_t equal_parts, int axis) {
  Shape shape = x.shape();
  const int at = detail::resolve_axis("split", axis, shape);
  if (equal_parts < 1 || shape[at] % equal_parts != 0) {
    throw ShapeError(fmt::format("split: cannot cut axis {} of {} into {} equal parts.", axis, shape, equal_parts));
  }
  const detail::Strides strides = detail::dense_strides(shape);
  shape[at] /= equal_parts;
  Arrays parts;
  parts.reserve(static_cast<size_t>(equal_parts));
  for (int64_t k = 0; k < equal_parts; ++k)
    parts.push_back(detail::view(x, shape, strides, k * shape[at] * strides[at]));
  return parts;
}

}  // namespace kiln
