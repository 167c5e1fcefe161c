#pragma once

#include <algorithm>
#include <numeric>

#include "../../compiler/base/format.hpp"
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
      throw ShapeError(formatted("{}: cannot broadcast {} to {}.", op, from, shape));
    }
    strides[added + axis] = from[axis] == 1 ? 0 : dense[axis];
  }
  check_shape(op, shape);
  return view(x, shape, strides);
}

KILN_INLINE Shape split_shape(const Shape& shape, int64_t parts, int axis) {
  const int at = resolve_axis("split", axis, shape);
  if (parts < 1 || shape[at] % parts != 0)
    throw ShapeError(formatted("split: cannot cut axis {} of {} into {} equal parts.", axis, shape, parts));
  Shape each = shape;
  each[at] /= parts;
  return each;
}

KILN_INLINE void split_into(const Array& x, const Shape& each, int axis, std::span<Array> parts) {
  const Strides strides = dense_strides(shape_of(x));
  const int at = resolve_axis("split", axis, each);
  Layout layout = Layout::of(each, strides);
  for (Array& part : parts) {
    part = view(x, each, layout);
    layout.offset += each[at] * strides[at];
  }
}

namespace viewing {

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

}  // namespace viewing
}  // namespace detail

KILN_INLINE Array reshape(const Array& x, Shape shape) {
  const Shape asked = shape;
  const auto* free = std::ranges::find(asked, -1);
  const int axis = static_cast<int>(free - asked.begin());
  if (free != asked.end()) shape[axis] = 1;
  if (std::ranges::count(shape, -1) == 0) detail::check_shape("reshape", shape);
  if (free != asked.end()) shape[axis] = shape.elements() > 0 ? x.size() / shape.elements() : -1;
  if (std::ranges::count(shape, -1) > 0 || shape.elements() != x.size()) {
    throw ShapeError(
        detail::formatted("reshape: cannot arrange the {} elements of {} as {}.", x.size(), x.shape(), asked));
  }
  return detail::reshaped(x, shape);
}

KILN_INLINE Array transpose(const Array& x, const Axes& order) {
  if (order.all()) {
    static constexpr std::array<int, max_rank> reversed{7, 6, 5, 4, 3, 2, 1, 0};
    return detail::viewing::permuted(x, std::span(reversed).last(x.ndim()));
  }
  const auto axes = order.resolve("transpose", detail::shape_of(x));
  if (std::ssize(axes) != x.ndim()) {
    throw ShapeError(
        detail::formatted("transpose: the order names {} axes, but {} has {}.", axes.size(), x.shape(), x.ndim()));
  }
  return detail::viewing::permuted(x, axes);
}

KILN_INLINE Array swapaxes(const Array& x, int first, int second) {
  const Shape& shape = detail::shape_of(x);
  std::array<int, max_rank> axes{};
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[detail::resolve_axis("swapaxes", first, shape)],
            axes[detail::resolve_axis("swapaxes", second, shape)]);
  return detail::viewing::permuted(x, std::span(axes).first(shape.size()));
}

KILN_INLINE Array broadcast_to(const Array& x, const Shape& shape) {
  return detail::broadcast("broadcast_to", x, shape);
}

KILN_INLINE Arrays split(const Array& x, int64_t equal_parts, int axis) {
  const Shape each = detail::split_shape(detail::shape_of(x), equal_parts, axis);
  Arrays parts(static_cast<size_t>(equal_parts));
  detail::split_into(x, each, axis, parts);
  return parts;
}

}  // namespace kiln
