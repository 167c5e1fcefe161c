// Turns plain loops back into scans, where those get one kernel. Many products by the same weights give a loop away;
// a loop without products fuses well enough as it is.
#pragma once

#include <optional>

#include "../graph/graph.hpp"
#include "../linkage.hpp"
#include "../target.hpp"

namespace kiln::detail {

/// Nothing, if there is no such loop.
KILN_INLINE std::optional<Graph> reroll(const Graph& graph, const Target& target);

}  // namespace kiln::detail
