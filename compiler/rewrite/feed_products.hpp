// A product's kernel reads its operands from memory, as they lie. These two passes find where that is a poor way.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// A product with a vector uses each element of the matrix once. So if the matrix is computed for it alone, it becomes
/// a sum of element-wise products, into which that code fuses.
KILN_INLINE std::optional<Graph> fold_vector_products(const Graph& graph, const Target& target);

/// Copies the operands of a large product into aligned rows, where a quicker tile then repays that.
KILN_INLINE std::optional<Graph> align_operands(const Graph& graph, const Target& target);

}  // namespace kiln::detail
