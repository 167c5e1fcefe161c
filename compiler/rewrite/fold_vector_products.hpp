// A product with a vector uses each element of the matrix once, so a tile has nothing to share. It becomes a sum of
// element-wise products if the matrix is computed for it alone, since that code then fuses, and if a batch of them
// fills the device, since a tile would be nearly empty. An outer product has no sum, and becomes a map.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> fold_vector_products(const Graph& graph, const Target& target);

}  // namespace kiln::detail
