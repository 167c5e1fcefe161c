#pragma once

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/scatter.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "indexing.hpp"
#include "scatter.hpp"

namespace kiln {

namespace detail::putting {

/// An unsigned array may be added to by negative numbers, whose sizes must fit.
inline Array addable(const char* op, const Array& x, const Shape& shape, const Array& updates) {
  if (updates.detail_weak() || !is_unsigned_integer(x.dtype()) || !is_signed_integer(updates.dtype()))
    return assignable(op, x, shape, updates);
  const Array sizes = astype(abs(updates), integer_of(size_of(updates.dtype()), false));
  return assignable(op, x, shape, astype(sign(updates), x.dtype()) * assignable(op, x, sizes.shape(), sizes));
}

inline Array along_axis(const char* op, ScatterMode mode, const Array& x, const Array& indices, const Array& updates,
                        int axis) {
  const Shape from = x.shape();
  const int at = resolve_axis(op, axis, from);
  if (indices.ndim() != from.size()) {
    throw ShapeError(
        formatted("{}: indices of {} do not fit {}: they must have as many axes.", op, indices.shape(), from));
  }
  const Shape shape = spliced(from, at, at + 1, {indices.shape()[at]}), flat = around(shape, at);
  const Array places = broadcast(op, as_places(op, indices, from[at]), shape);
  const Array values = mode == ScatterMode::add ? addable(op, x, shape, updates) : assignable(op, x, shape, updates);
  return reshaped(
      scatter_along(op, mode, reshaped(x, around(from, at)), reshaped(places, flat), reshaped(values, flat)), from);
}

}  // namespace detail::putting

KILN_INLINE Array scatter(const Array& x, const Array& indices, const Array& updates, int axis) {
  return detail::putting::along_axis("scatter", detail::ScatterMode::assign, x, indices, updates, axis);
}

KILN_INLINE Array scatter_add(const Array& x, const Array& indices, const Array& updates, int axis) {
  return detail::putting::along_axis("scatter_add", detail::ScatterMode::add, x, indices, updates, axis);
}

KILN_INLINE Array scatter_prod(const Array& x, const Array& indices, const Array& updates, int axis) {
  return detail::putting::along_axis("scatter_prod", detail::ScatterMode::multiply, x, indices, updates, axis);
}

KILN_INLINE Array scatter_max(const Array& x, const Array& indices, const Array& updates, int axis) {
  return detail::putting::along_axis("scatter_max", detail::ScatterMode::maximum, x, indices, updates, axis);
}

KILN_INLINE Array scatter_min(const Array& x, const Array& indices, const Array& updates, int axis) {
  return detail::putting::along_axis("scatter_min", detail::ScatterMode::minimum, x, indices, updates, axis);
}

KILN_INLINE Array index_add(const Array& x, const Array& indices, const Array& updates, int axis) {
  using namespace detail;
  const Shape from = x.shape();
  const int at = resolve_axis("index_add", axis, from);
  const Shape flat = around(from, at);
  const Array list = reshaped(as_places("index_add", indices, from[at]), {1, indices.size(), 1});
  const Array slices = putting::addable("index_add", x, spliced(from, at, at + 1, indices.shape()), updates);
  return reshaped(scatter_along("index_add", ScatterMode::add, reshaped(x, flat), list,
                                reshaped(slices, {flat[0], indices.size(), flat[2]})),
                  from);
}

KILN_INLINE Arrays nonzero(const Array& x) {
  const Shape shape = x.shape();
  if (shape.size() == 0) throw ShapeError("nonzero: an array with no axes has no coordinates.");
  Arrays coordinates(static_cast<size_t>(shape.size()));
  Array rest = detail::true_positions(astype(x, boolean));
  for (int axis = shape.size() - 1; axis > 0; --axis) {
    coordinates[axis] = rest % shape[axis];
    rest = floor_divide(rest, shape[axis]);
  }
  coordinates[0] = rest;
  return coordinates;
}

}  // namespace kiln
