// A large concatenation or padding that only maps read would be stored, read again and stored once more. So the maps
// are applied to each piece, and their results are placed instead.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> map_pieces(const Graph& graph, const Target& target);

}  // namespace kiln::detail
