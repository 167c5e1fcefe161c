// The products of vectors and tensors that have names of their own, and the trace.
#pragma once

#include "../core/array.hpp"
#include "../core/yielding.hpp"

namespace kiln {

/// Sums the products over the last `count` axes of `a` and the first of `b`. The result has the other axes of `a`, and
/// then those of `b`.
KILN_INLINE Array tensordot(const Array& a, const Array& b, int count = 2);

/// The same over the named axes, which are paired in the order given.
KILN_INLINE Array tensordot(const Array& a, const Array& b, const Axes& of_a, const Axes& of_b);

/// The dot products of the vectors along `axis` of each. The other axes broadcast.
KILN_INLINE Array vecdot(const Array& a, const Array& b, int axis = -1);

/// Each element of `a` times each of `b`, as a matrix. Both are flattened.
KILN_INLINE Array outer(const detail::Yielding& a, const detail::Yielding& b);

/// A block for each element of `a`, which is that element times `b`. The one with fewer axes gains leading ones.
KILN_INLINE Array kron(const detail::Yielding& a, const detail::Yielding& b);

/// Of the vectors of 3 along `axis` of each. The other axes broadcast.
KILN_INLINE Array cross(const detail::Yielding& a, const detail::Yielding& b, int axis = -1);

/// sum() of diagonal(): over the last two axes.
KILN_INLINE Array trace(const detail::Yielding& x, Int offset = 0);

}  // namespace kiln
