// Grouping puts all work as late as it can be. This pass moves a group back into the kernel that makes its last input,
// where it can take that input from registers: a loss's gradient joins the loss, and each step of an unrolled loop
// writes its own part of the stacked result. A group that cannot join that kernel, and holds far more memory than it
// writes, runs right after it: a probe of each step of a simulation must not keep all the steps alive.
#pragma once

#include "groups.hpp"

namespace kiln::detail {

/// Says whether any group moved.
KILN_INLINE bool hoist(const Graph& graph, Groups& state);

}  // namespace kiln::detail
