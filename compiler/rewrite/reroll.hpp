// Turns plain loops back into scans, where those get one kernel or a block that is repeated. Many products by the same
// weights give a loop away, and so does a long path on which the same operations come again.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Nothing, if there is no such loop whose steps' values, stacked, take at most `most_stacked` bytes. `sparing` is as
/// for lower_scans().
KILN_INLINE std::optional<Graph> reroll(const Graph& graph, const Target& target, int64_t most_stacked, bool sparing);

}  // namespace kiln::detail
