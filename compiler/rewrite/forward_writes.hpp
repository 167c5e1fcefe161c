// Takes the array out of a loop that writes at a moving index, as x.at(i) = f(x(i - 1)) does.
//
// A series is writes to one array at evenly spaced regions that do not meet. A read between two of them becomes a read
// of what an earlier one wrote, or of the array before them all. The series is then one place, after the last step, and
// the steps depend on each other as those of any other loop do.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"
#include "merge_writes.hpp"

namespace kiln::detail {

/// Whether this is the one place of such a series, whose pieces have not yet become one stack.
inline bool is_series(const Value& value) {
  return value.has_base() && value.placement().pieces.size() > most_merged_pieces;
}

KILN_INLINE std::optional<Graph> forward_writes(const Graph& graph);

}  // namespace kiln::detail
