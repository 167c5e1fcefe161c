// A product with few results has too few tiles to fill the device. Where its sums are long, this pass cuts them into
// runs, whose results a reduction adds.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> split_products(const Graph& graph, const Target& target);

}  // namespace kiln::detail
