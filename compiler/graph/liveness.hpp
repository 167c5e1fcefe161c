// A pass may leave values behind that nothing uses any more.
#pragma once

#include <vector>

#include "graph.hpp"

namespace kiln::detail {

/// Which values lead to an output.
inline std::vector<bool> live_values(const Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const int output : graph.outputs) live[output] = true;
  for (int id = graph.size(); id-- > 0;) {
    if (!live[id]) continue;
    for (const int input : graph[id].inputs) live[input] = true;
  }
  return live;
}

}  // namespace kiln::detail
