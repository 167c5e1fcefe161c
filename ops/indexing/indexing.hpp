// Reading and writing through arrays of indices. Negative indices wrap. One out of range touches no foreign memory,
// and spoils what is computed from it: each read or save of that throws ShapeError.
#pragma once

#include <string_view>

#include "../core/array.hpp"

namespace kiln {

/// `axis` is replaced by the axes of `indices`.
KILN_INLINE Array take(const Array& x, const Array& indices, int axis);

/// `indices` has as many axes as `x`, and broadcasts with it along all but `axis`.
KILN_INLINE Array take_along_axis(const Array& x, const Array& indices, int axis = -1);

/// Adds a last axis of size `classes`.
KILN_INLINE Array one_hot(const Array& indices, int64_t classes, DType dtype = f32);

namespace detail {

enum class ScatterMode : uint8_t;
enum class Negatives : uint8_t { wrap, refuse };

// An `op` that is a plain pointer must be a literal, since the error for a bad index comes long after the call.

/// take() and one_hot(), for an operation that is built on them.
KILN_INLINE Array take_for(const char* op, const Array& x, const Array& indices, int axis);
KILN_INLINE Array one_hot_for(const char* op, const Array& indices, int64_t classes, Negatives negatives);  // boolean

/// Integers as i64. Throws for any other dtype, and for indices into an axis of size 0.
KILN_INLINE Array as_indices(std::string_view op, const Array& indices, int64_t axis_size);

/// The same, but i32 stays as it is. A scatter's kernels read that, which saves storing a wider copy.
KILN_INLINE Array as_places(std::string_view op, const Array& indices, int64_t axis_size);

/// `value` as it can be written into a part of `target` with this shape.
KILN_INLINE Array assignable(const char* op, const Array& target, const Shape& shape, Array value);

/// i64 indices, brought into [0, size).
KILN_INLINE Array wrapped(const char* op, const Array& indices, int64_t size, Negatives negatives = Negatives::wrap);

/// From `x` [outer, n, inner] and i32 or i64 `indices` [1 or outer, m, 1 or inner], the result [outer, m, inner].
KILN_INLINE Array gather_along(const char* op, const Array& x, const Array& indices);

/// Its counterpart: `base` with `updates` [outer, m, inner], of its dtype, assigned or folded in. Both have gradients.
KILN_INLINE Array scatter_along(const char* op, ScatterMode mode, const Array& base, const Array& indices,
                                const Array& updates);

/// The flat positions where a boolean array holds, as i64. Their number shapes the result, so this evaluates and waits.
KILN_INLINE Array true_positions(const Array& mask);

}  // namespace detail
}  // namespace kiln
