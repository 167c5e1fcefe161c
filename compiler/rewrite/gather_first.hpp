// A gather reads its table from memory. So where the table is a short map of arrays that are there anyway, the gather
// takes from those, and the map follows it: f(x)[i] becomes f(x[i]).
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> gather_first(const Graph& graph, const Target& target);

}  // namespace kiln::detail
