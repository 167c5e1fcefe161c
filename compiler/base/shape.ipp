#pragma once

#include <ostream>
#include <span>

#include "error.hpp"
#include "format.hpp"
#include "shape.hpp"

namespace kiln {

KILN_INLINE void Shape::throw_too_many_axes() const {
  throw ShapeError(detail::formatted("an array has at most {} axes: cannot add one to {}", max_rank, *this));
}

KILN_INLINE void Shape::throw_no_axis(int axis) const {
  throw ShapeError(detail::formatted("the shape {} has no axis {}", *this, axis));
}

KILN_INLINE std::vector<int> Axes::resolve(std::string_view op, const Shape& shape) const {
  const Shape positions = detail_positions(op, shape);
  return {positions.begin(), positions.end()};
}

KILN_INLINE Shape Axes::detail_positions(std::string_view op, const Shape& shape) const {
  Shape positions;
  for (int axis = 0; all_ && axis < shape.size(); ++axis) positions.push_back(axis);
  for (const int64_t axis : std::span(named_).first(count_)) {
    const int position = detail::resolve_axis(op, axis, shape);
    if (std::ranges::find(positions, position) != positions.end()) {
      throw ShapeError(detail::formatted("{}: axis {} of {} is named twice", op, position, shape));
    }
    positions.push_back(position);
  }
  return positions;
}

KILN_INLINE std::string to_string(const Shape& shape) {
  return detail::formatted("[{}]", fmt::join(shape.begin(), shape.end(), ", "));
}

KILN_INLINE std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

KILN_INLINE int detail::resolve_axis(std::string_view op, int64_t axis, const Shape& shape, int added) {
  const int rank = shape.size() + added;
  if (axis < -rank || axis >= rank)
    throw ShapeError(detail::formatted("{}: axis {} is out of range for {}", op, axis, shape));
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

KILN_INLINE int64_t detail::exactly(std::string_view op, Int number) {
  if (number.clamped) throw TypeError(detail::formatted("{}: an integer argument must be below 2^63.", op));
  return number.value;
}

KILN_INLINE void detail::check_shape(std::string_view op, const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape) {
    if (size < 0) throw ShapeError(detail::formatted("{}: the shape {} has a negative size", op, shape));
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (elements > static_cast<double>(max_elements)) {
    throw ShapeError(detail::formatted("{}: the shape {} is past the limit of 2^56 elements", op, shape));
  }
}

KILN_INLINE Shape detail::broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  if (b.size() == 0 || a == b) return a;
  if (a.size() == 0) return b;
  Shape result = a.size() >= b.size() ? a : b;
  for (int axis = -std::min(a.size(), b.size()); axis < 0; ++axis) {
    if (a[axis] != b[axis] && a[axis] != 1 && b[axis] != 1) {
      throw ShapeError(
          detail::formatted("{}: cannot broadcast {} with {}: the sizes {} and {} differ", op, a, b, a[axis], b[axis]));
    }
    result[axis] = a[axis] == 1 ? b[axis] : a[axis];
  }
  check_shape(op, result);
  return result;
}

}  // namespace kiln
