// A graph's values have no shapes, but the strides of its views and pieces betray them.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"
#include "box.hpp"

namespace kiln::detail {

/// For each value of a series' step, a shape with as many cells, or one with none. It is only a guess: a wrong one
/// leaves some layout without a box.
KILN_INLINE std::vector<Point> guess_shapes(const Graph& step);

}  // namespace kiln::detail
