// Writing through arrays of indices, and finding them. The same inputs give the same bits on every run. Indices are
// treated as take() treats them, and the updates as an assignment does.
#pragma once

#include "../core/array.hpp"

namespace kiln {

/// The counterpart of take_along_axis(): `x` with `updates` at those places. Of several for one place, the last wins.
KILN_INLINE Array scatter(const Array& x, const Array& indices, const Array& updates, int axis = -1);

/// The same, adding every update to its place.
KILN_INLINE Array scatter_add(const Array& x, const Array& indices, const Array& updates, int axis = -1);

// The same by other folds, in which the element of `x` takes part. NaN wins, and equal extremes share the gradient.
KILN_INLINE Array scatter_prod(const Array& x, const Array& indices, const Array& updates, int axis = -1);
KILN_INLINE Array scatter_max(const Array& x, const Array& indices, const Array& updates, int axis = -1);
KILN_INLINE Array scatter_min(const Array& x, const Array& indices, const Array& updates, int axis = -1);

/// The counterpart of take(): adds whole slices. Unlike x.at(indices) += updates, it counts a repeated index each time.
KILN_INLINE Array index_add(const Array& x, const Array& indices, const Array& updates, int axis = 0);

/// The coordinates of the elements that are not zero: an i64 vector for each axis. Their number shapes the result, so
/// this evaluates and waits.
KILN_INLINE Arrays nonzero(const Array& x);

}  // namespace kiln
