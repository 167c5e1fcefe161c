// The first few of each line in sorted order, without a sort of the rest.
#pragma once

#include "merge_sort.hpp"
#include "sort.hpp"

namespace kiln::detail {

/// Adds the launches of `job`, which has an `order` and keys of whole bytes, and an `inner` of 1, unless it keeps at
/// most `few_selected`. The order is [outer, kept, inner].
KILN_INLINE void add_selection(RoutinePlan& plan, SortJob job, const Target& target);

}  // namespace kiln::detail
