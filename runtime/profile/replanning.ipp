#pragma once

#include <algorithm>
#include <utility>

#include "../../compiler/base/format.hpp"
#include "replanning.hpp"

namespace kiln::detail {

namespace replanning {

inline constexpr size_t most_structures = 16;

// Inputs come first, so the first shape that differs is the nearest to the program's own numbers.
inline std::string difference(const PlannedGraph& before, const PlannedGraph& now) {
  for (size_t k = 0; k < std::min(before.values.size(), now.values.size()); ++k) {
    const Shape &old = before.values[k].shape, &shape = now.values[k].shape;
    const auto [was, is] = std::ranges::mismatch(old, shape);
    if (was == old.end() || is == shape.end()) continue;
    return formatted("axis {} of {}, {}, had the size {} before", is - shape.begin(), now.values[k].what, shape, *was);
  }
  return "its shapes were those of an earlier one, but a slice lay elsewhere";
}

}  // namespace replanning

KILN_INLINE std::string Replanning::add(PlannedGraph graph) {
  const size_t count = graph.values.size(), last_count = std::exchange(last_count_, count);
  std::string change;
  if (const auto earlier = latest_.find(graph.structure); earlier != latest_.end()) {
    change = replanning::difference(earlier->second, graph);
  } else if (last_count > 0) {
    change = formatted("it had {} operations and inputs, and the one before had {}", count, last_count);
  }
  if (latest_.size() == replanning::most_structures) latest_.clear();
  const uint64_t structure = graph.structure;
  latest_[structure] = std::move(graph);
  return change;
}

}  // namespace kiln::detail
