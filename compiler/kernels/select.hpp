// The first few of each line in sorted order, without a sort of the rest.
#pragma once

#include "merge_sort.hpp"

namespace kiln::detail {

/// Adds the launches of `job`, which has an `order`, keys of whole bytes and an `inner` of 1.
KILN_INLINE void add_selection(RoutinePlan& plan, SortJob job, const Target& target);

}  // namespace kiln::detail
