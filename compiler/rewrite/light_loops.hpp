// Plain loops whose steps only map, move and write elements: how to find one, and what rolling it up saves.
//
// Such a loop makes a graph deep, and along its longest path the same operations come again and again. No bit of its
// results depends on whether it is rolled up.
#pragma once

#include <cstdint>
#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "pattern.hpp"

namespace kiln::detail {

/// Whether such a loop may be there. It copies nothing.
KILN_INLINE bool may_have_light_loop(const Graph& graph);

/// For each loop that there seems to be, one value of each step, or of each of several like parts of a step.
KILN_INLINE std::vector<std::vector<int>> light_steps(const Graph& graph);

/// All the values of the steps that the program made around these, as the roots of a pattern. That brings in what only
/// follows from them, such as a running total. A step is taken to end where the fewest bytes are alive.
KILN_INLINE std::vector<std::vector<int>> whole_steps(const Graph& graph, const std::vector<int>& steps);

/// The bytes that a scan may stack and yet be quicker than the pattern's steps, fused as they are. Negative if no
/// scan is, or if the steps are not light.
KILN_INLINE int64_t affordable_stacks(const Graph& graph, const Pattern& pattern, const Target& target);

}  // namespace kiln::detail
