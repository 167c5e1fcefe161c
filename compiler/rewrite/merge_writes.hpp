// Makes one place of several writes to an array, such as an interior and its edges, so that they are one launch.
//
// Each write is a place over the one before. The earlier dissolves into the later if nothing needs it in memory: a read
// of it becomes a read of its base or of a piece, and a piece loses what a later one covers. A later piece that reads
// across the border of an earlier one is cut there. What it takes from that piece is computed again, so only small
// parts may be: the steps of a stencil stay apart.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// A block and its faces, edges and corners are 27.
inline constexpr size_t most_merged_pieces = 32;

/// So many pieces may follow each from the one before, and still have their arguments in one kernel on any device.
inline constexpr int most_linked_pieces = 4;

KILN_INLINE std::optional<Graph> merge_writes(const Graph& graph);

}  // namespace kiln::detail
