// Copies the operands of a large product into aligned rows, where a quicker tile then repays that.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> align_operands(const Graph& graph, const Target& target);

}  // namespace kiln::detail
