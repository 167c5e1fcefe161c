// A product with a vector uses each element of the matrix once. So if the matrix is computed for it alone, it becomes
// a sum of element-wise products, into which that code fuses.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> fold_vector_products(const Graph& graph, const Target& target);

}  // namespace kiln::detail
