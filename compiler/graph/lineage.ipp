#pragma once

#include "lineage.hpp"

namespace kiln::detail {

KILN_INLINE Lineage::Lineage(const Graph& graph) : vertices(static_cast<int>(graph.buffers.size())) {
  const int first = vertices;
  for (const Value& value : graph.values) {
    if (value.kind == Kind::buffer) edges.push_back({value.window().buffer, vertices});
    for (const int input : value.inputs) edges.push_back({first + input, vertices});
    ++vertices;
  }
  for (const int check : graph.checks) checks.push_back(first + check);
  for (const int output : graph.outputs) outputs.push_back(first + output);
}

}  // namespace kiln::detail
