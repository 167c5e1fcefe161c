// Rearranging elements. A view costs only index arithmetic inside its consumer's kernel.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "array.hpp"

namespace kiln {

/// One size may be -1, for what is left.
KILN_INLINE Array reshape(const Array& x, Shape shape);

/// With no order, the axes are reversed.
KILN_INLINE Array transpose(const Array& x, const Axes& order = {});
KILN_INLINE Array swapaxes(const Array& x, int first, int second);

KILN_INLINE Array broadcast_to(const Array& x, const Shape& shape);

KILN_INLINE Arrays split(const Array& x, int64_t equal_parts, int axis = 0);

namespace detail {

/// broadcast_to, with `op` named in its error.
KILN_INLINE Array broadcast(std::string_view op, const Array& x, const Shape& shape);

/// The axes of `shape` from `first` up to `last`.
KILN_INLINE Shape sub_shape(const Shape& shape, int first, int last);

/// `shape` with the axes from `first` up to `last` replaced by those of `middle`.
KILN_INLINE Shape spliced(const Shape& shape, int first, int last, const Shape& middle);

/// `shape` as [outer, shape[axis], inner].
KILN_INLINE Shape around(const Shape& shape, int axis);

/// The shape of each of so many equal parts, and then the parts themselves.
KILN_INLINE Shape split_shape(const Shape& shape, int64_t parts, int axis);
KILN_INLINE void split_into(const Array& x, const Shape& each, int axis, std::span<Array> parts);

}  // namespace detail

/// For structured bindings: auto [i, f, o, g] = split<4>(gates, -1).
template <size_t N>
std::array<Array, N> split(const Array& x, int axis = 0) {
  std::array<Array, N> parts;
  detail::split_into(x, detail::split_shape(x.shape(), N, axis), axis, parts);
  return parts;
}

}  // namespace kiln
