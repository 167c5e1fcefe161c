#pragma once

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "concat.hpp"

namespace kiln {

namespace detail::joining {

/// Lays the parts side by side along `axis`, which is a new one if they are `stacked`.
inline Array join(std::string_view op, const Arrays& parts, int axis, bool stacked) {
  if (parts.empty()) throw ShapeError(formatted("{}: there are no arrays to join.", op));
  const Shape& first = shape_of(parts[0]);
  const int at = resolve_axis(op, axis, first, stacked ? 1 : 0);
  const auto own_shape = [&](const Array& part) { return stacked ? spliced(first, at, at, {1}) : shape_of(part); };
  Shape shape = own_shape(parts[0]);
  shape[at] = 0;
  Scratch<const Array*> operands;
  operands.reserve(parts.size());
  for (const Array& part : parts) {
    Shape others = shape_of(part);
    if (!stacked && others.size() == first.size()) others[at] = first[at];
    if (others != first) {
      throw ShapeError(formatted("{}: cannot join {} and {} along axis {}: the other sizes must agree.", op, first,
                                 shape_of(part), axis));
    }
    shape[at] += own_shape(part)[at];
    check_shape(op, shape);
    operands.push_back(&part);
  }
  const DType dtype = common_dtype(op, operands);
  const Strides strides = dense_strides(shape);
  Scratch<Array> pieces;
  Scratch<Layout> layouts;
  pieces.reserve(parts.size()), layouts.reserve(parts.size());
  int64_t start = 0;
  for (const Array& part : parts) {
    const Shape own = own_shape(part);
    pieces.push_back(conform(op, part, dtype, shape_of(part)));
    layouts.push_back(Layout::of(own, strides, start * strides[at]));
    start += own[at];
  }
  return place(shape, {}, pieces, layouts);
}

}  // namespace detail::joining

KILN_INLINE Array concat(const Arrays& parts, int axis) { return detail::joining::join("concat", parts, axis, false); }
KILN_INLINE Array stack(const Arrays& parts, int axis) { return detail::joining::join("stack", parts, axis, true); }

}  // namespace kiln
