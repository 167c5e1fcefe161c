// Makes one pass over memory of several steps of a stencil. Each cell sees the same operations, so only a
// fold may round differently.
#pragma once

#include <cstdint>
#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Those that stay on chip are better off in a scan's one kernel, so they wait until loops have been rolled up. The
/// others go first, which leaves little to search for loops.
enum class Grids : uint8_t { off_chip, all };

KILN_INLINE std::optional<Graph> tile_time(const Graph& graph, const Target& target, Grids grids);

}  // namespace kiln::detail
