// A kernel that goes by rows, such as a softmax's, cannot also fold all that it computes. So the total of such a value
// is taken row by row first, in that kernel, and only the rows' totals are stored. So is a long fold of elements that
// such a kernel reads anyway.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> fold_by_rows(const Graph& graph, const Target& target);

/// Whether a row is so long that a GPU reads memory in each pass over it.
KILN_INLINE bool leaves_chip(const Space& space, const Target& target);

}  // namespace kiln::detail
