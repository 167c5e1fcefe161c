// The shape of a GPU's large fold that takes several passes. A small team repeats little of the work on each row's
// totals, but its members keep many elements, and their registers limit the work-groups that take turns at memory. No
// one rule settles that for rows and columns of all lengths and dtypes, so the cost model weighs each shape that fits.
#pragma once

#include "reduction_shape.hpp"

namespace kiln::detail {

/// `widest` is the vector that the arrays allow, and `largest` the work-group. Rows are `interleaved` if some array
/// lies across them.
KILN_INLINE ReductionShape keeping_shape(const Section& section, int widest, int largest, bool interleaved,
                                         const Target& target);

}  // namespace kiln::detail
