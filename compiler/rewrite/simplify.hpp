// Rewrites a graph into the form that the fuser expects, without changing a bit of any element-wise value: what a
// Builder merges is merged, work too narrow to fill the device is cut into two stages, and each scan either gets the
// schedule of one kernel or is unrolled.
#pragma once

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Values that no output needs may remain.
KILN_INLINE Graph simplify(const Graph& graph, const Target& target, bool fusion);

}  // namespace kiln::detail
