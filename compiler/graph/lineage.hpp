// Which of a graph's outputs follow from which of its buffers and checks, whatever the passes then merge or fuse. It is
// read only after an index has turned out to be bad, to tell the results that are spoilt from those that are not.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "graph.hpp"

namespace kiln::detail {

/// Its vertices are the graph's buffers, and then its values.
struct Lineage {
  struct Edge {
    int from, to;
  };

  KILN_INLINE explicit Lineage(const Graph& graph);

  int vertices;
  std::vector<Edge> edges;  // those into a vertex come before those out of it
  std::vector<int> checks, outputs;
};

}  // namespace kiln::detail
