// The products of vectors and tensors that have names of their own, and the trace.
#pragma once

#include "../core/array.hpp"

namespace kiln {

/// Sums the products over the last `count` axes of `a` and the first of `b`. The result has the other axes of `a`, and
/// then those of `b`.
KILN_INLINE Array tensordot(const Array& a, const Array& b, int count = 2);

/// The same over the named axes, which are paired in the order given.
KILN_INLINE Array tensordot(const Array& a, const Array& b, const Axes& of_a, const Axes& of_b);

/// The dot products of the vectors along `axis` of each. The other axes broadcast.
KILN_INLINE Array vecdot(const Array& a, const Array& b, int axis = -1);

namespace detail {

KILN_INLINE Array outer_product(const Array& a, const Array& b);
KILN_INLINE Array kronecker_product(const Array& a, const Array& b);
KILN_INLINE Array cross_product(const Array& a, const Array& b, int axis);
KILN_INLINE Array diagonal_sum(const Array& x, Int offset);

}  // namespace detail

// Programs often have a function of their own with one of these names. These are templates so that it is preferred.

/// Each element of `a` times each of `b`, as a matrix. Both are flattened.
template <class = void>
Array outer(const Array& a, const Array& b) {
  return detail::outer_product(a, b);
}

/// A block for each element of `a`, which is that element times `b`. The one with fewer axes gains leading ones.
template <class = void>
Array kron(const Array& a, const Array& b) {
  return detail::kronecker_product(a, b);
}

/// Of the vectors of 3 along `axis` of each. The other axes broadcast.
template <class = void>
Array cross(const Array& a, const Array& b, int axis = -1) {
  return detail::cross_product(a, b, axis);
}

/// sum() of diagonal(): over the last two axes.
template <class = void>
Array trace(const Array& x, Int offset = 0) {
  return detail::diagonal_sum(x, offset);
}

}  // namespace kiln
