#pragma once

#include "../fuse/order_sections.hpp"
#include "postpone.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> postpone(const Graph& graph, int64_t slack) {
  const int64_t peak = eager_peak(graph);
  if (peak <= slack || postponed_peak(graph) >= peak / 2) return std::nullopt;
  Graph other = graph;
  for (Value& value : other.values) value.made = 0;
  return other;
}

}  // namespace kiln::detail
