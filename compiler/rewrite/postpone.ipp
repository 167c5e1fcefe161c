#pragma once

#include "../fuse/order_sections.hpp"
#include "postpone.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> postpone(const Graph& graph, int64_t slack) {
  const int64_t peak = eager_peak(graph);
  if (peak <= slack) return std::nullopt;
  Graph other = graph;
  for (Value& value : other.values) value.made = 0;
  return eager_peak(other) < peak / 2 ? std::optional(std::move(other)) : std::nullopt;
}

}  // namespace kiln::detail
