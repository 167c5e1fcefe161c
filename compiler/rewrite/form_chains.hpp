// Replaces what reads a large product, such as the scores of attention, by chains that never store it.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> form_chains(const Graph& graph, const Target& target);

}  // namespace kiln::detail
