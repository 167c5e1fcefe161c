// Finds like steps that follow one another in a graph, whether a C++ loop made them or a scan was unrolled.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Steps that only map, move, write and fold a few terms. All have the same operations, and take the same arrays and
/// scalars from outside.
struct StepSeries {
  /// Its parameters are the carries, then `arrays`; its outputs are the next carries. A scalar's `number` is its place
  /// in `scalars`. A roll has become a place of two pieces, and a fold a map of its terms.
  Graph step;
  std::vector<int> arrays, scalars;
  std::vector<std::vector<int>> states;  // the carries' values before each step, and after the last
  int begin = 0, period = 0;             // where the first step is in the program's order, and the values of each

  int carries() const { return static_cast<int>(step.outputs.size()); }
  int steps() const { return static_cast<int>(states.size()) - 1; }
  int end() const { return begin + steps() * period; }
};

struct AllSeries {
  std::vector<int> order;          // the graph's values as the program made them, after those that have no inputs
  std::vector<StepSeries> series;  // the last comes first
};

KILN_INLINE AllSeries find_series(const Graph& graph);

}  // namespace kiln::detail
