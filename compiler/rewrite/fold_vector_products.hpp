// A product with a vector uses each element of the matrix once, so a tile has nothing to share. On a GPU it becomes a
// sum of element-wise products if the matrix is computed for it alone, since that code then fuses, and if a batch of
// them fills the device, since a tile would be nearly empty. An outer product has no sum, and becomes a map.
//
// Tiles are nearly empty too where many points meet a few short vectors, and in a batch of tiny matrices. Those become
// such a sum, or with very few terms a map.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> fold_vector_products(const Graph& graph, const Target& target);

}  // namespace kiln::detail
