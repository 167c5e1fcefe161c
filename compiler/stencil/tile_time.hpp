// Makes one pass over memory of several steps of a stencil. Each cell sees the same operations, so no bit changes.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> tile_time(const Graph& graph, const Target& target);

}  // namespace kiln::detail
