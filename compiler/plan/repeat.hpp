// Puts the plan of a block of steps among the launches of the graph around it, between two commands that make the
// runtime repeat it.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../fuse/section.hpp"
#include "../loop/block.hpp"
#include "launch.hpp"

namespace kiln::detail {

/// Null unless the launch stands for one.
KILN_INLINE const StepBlock* block_of(const Graph& graph, const Launch& launch);

/// Makes the stacks of a block's fused graph windows on those of the whole loop, so that each turn writes in place.
KILN_INLINE void stack_in_place(const StepBlock& block, Graph& graph, std::vector<Section>& sections);

/// Appends the launches for `whole`, whose block has this plan. `graph` gains a value for each further buffer.
KILN_INLINE void add_repeat(Graph& graph, const Launch& whole, Plan plan, std::vector<Launch>& launches);

}  // namespace kiln::detail
