// A long chain of maps that takes in one kernel's result after another, as `x += alpha * p` does in a solver. Fused, it
// would run at the end of the loop, and keep every step's `p` until then. So its links are stored, and hoisted.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// By value, whether it is such a link.
KILN_INLINE std::vector<bool> find_accruals(const Graph& graph);

}  // namespace kiln::detail
