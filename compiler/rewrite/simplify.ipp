#pragma once

#include "copy.hpp"
#include "simplify.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> simplify(const Graph& graph) {
  if (graph.simple) return std::nullopt;
  Copy copy(graph);
  copy.built.expect(graph.size());
  for (int id = 0; id < graph.size(); ++id) copy.add(id);
  return copy.finish();
}

}  // namespace kiln::detail
