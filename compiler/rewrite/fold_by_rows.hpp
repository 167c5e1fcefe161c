// A kernel that goes by rows, such as a softmax's, cannot also fold all that it computes. So the total of such a value
// is taken row by row first, in that kernel, and only the rows' totals are stored.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> fold_by_rows(const Graph& graph, const Target& target);

}  // namespace kiln::detail
