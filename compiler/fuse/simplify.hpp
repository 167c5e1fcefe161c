// Rewrites a graph into the form that the fuser expects, without changing a bit of any element-wise value:
// equal values are merged, views of views become one view, reshapes vanish, work too narrow to fill the device is
// cut into two stages, and scans that get no kernel of their own are unrolled.
#pragma once

#include "../graph/graph.hpp"
#include "../linkage.hpp"
#include "../target.hpp"

namespace kiln::detail {

/// Values that no output needs may remain.
KILN_INLINE Graph simplify(const Graph& graph, const Target& target);

}  // namespace kiln::detail
