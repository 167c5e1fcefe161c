// Plain loops that no product gives away: how to find one, and what rolling it up saves.
//
// A loop makes a graph deep, and along its longest path the same operations come again and again. If its steps are
// light, no bit of its results depends on whether it is rolled up, and it may become one kernel. Steps of any kind may
// become a block that is repeated, if they are many.
#pragma once

#include <cstdint>
#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "pattern.hpp"

namespace kiln::detail {

/// Whether such a loop may be there. It copies nothing.
KILN_INLINE bool may_have_loop(const Graph& graph, Steps kind);

/// For each loop that there seems to be, one value of each step, or of each of several like parts of a step.
KILN_INLINE std::vector<std::vector<int>> like_steps(const Graph& graph, Steps kind);

/// All the values of the steps that the program made around these, as the roots of a pattern. That brings in what only
/// follows from them, such as a running total. A step is taken to end where the fewest bytes are alive.
KILN_INLINE std::vector<std::vector<int>> whole_steps(const Graph& graph, const std::vector<int>& steps, Steps kind);

/// The bytes that a scan may stack and yet be quicker than the pattern's steps, fused as they are. Negative if no
/// scan is, or if the steps are not light.
KILN_INLINE int64_t affordable_stacks(const Graph& graph, const Pattern& pattern, const Target& target);

/// The same for a scan that is a loop of launches, which saves only planning.
KILN_INLINE int64_t negligible_stacks(const Graph& graph, const Pattern& pattern);

}  // namespace kiln::detail
