// A plan also serves programs that make the same values in another order, and must not pass one's waste on to them. So
// where the program's order holds much memory, each value counts as made just before it is first needed.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Nothing, unless that halves a peak above `slack` bytes.
KILN_INLINE std::optional<Graph> postpone(const Graph& graph, int64_t slack);

}  // namespace kiln::detail
