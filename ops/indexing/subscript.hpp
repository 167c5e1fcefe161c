// The part of an array that subscripts name, by NumPy's rules.
#pragma once

#include <span>

#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "indexing.hpp"

namespace kiln::detail::subscripts {

/// A strided part of an array. With index arrays, its axes from `first` up to `last` are one list, and `positions`
/// picks from that.
struct Selection {
  Shape shape;
  Strides strides{};
  int64_t offset = 0;
  int first = 0, last = 0;
  Array positions;

  Layout layout() const { return Layout::of(shape, strides, offset); }
  Shape picked() const { return positions.has_value() ? spliced(shape, first, last, positions.shape()) : shape; }

  /// As [outer, `middle`, inner].
  Shape flattened(int64_t middle) const {
    return {sub_shape(shape, 0, first).elements(), middle, sub_shape(shape, last, shape.size()).elements()};
  }
  Shape flattened() const { return flattened(sub_shape(shape, first, last).elements()); }
};

inline bool is_mask(const Index& index) { return index.kind == Index::Kind::array && index.array.dtype() == boolean; }

KILN_INLINE Selection select(const Shape& from, std::span<const Index> indices);
KILN_INLINE Array get(const Array& x, const Selection& part);

}  // namespace kiln::detail::subscripts
