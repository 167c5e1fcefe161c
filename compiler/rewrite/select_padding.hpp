// A stencil reads a padded array through shifted slices. To store the padding for that would take a launch and a pass
// over memory, so each slice reads the array itself, and selects the border's number by its position:
//
//   pad(x, 1)(range(2, _))   becomes   where(inside, x[where(inside, i + 1, 0)], 0)   with inside = i + 1 < n
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> select_padding(const Graph& graph, const Target& target);

}  // namespace kiln::detail
