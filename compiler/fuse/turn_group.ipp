#pragma once

#include <optional>
#include <vector>

#include "turn_group.hpp"

namespace kiln::detail {

namespace group_turning {

/// For each element of `rows`, a position of `broadcast` that reads its row's result.
inline std::optional<Layout> order_of(const Layout& broadcast, const Space& rows) {
  Layout kept(broadcast.offset), kept_positions, folded_positions;
  Size period = broadcast.size();
  for (const auto [size, stride] : broadcast.axes()) {
    period /= size;
    (stride == 0 ? folded_positions : kept_positions).append({size, period});
    if (stride != 0) kept.append({size, stride});
  }
  if (!kept.permutes(rows.results())) return std::nullopt;
  const auto starts = compose(inverse(kept), kept_positions);
  const auto parts = starts ? cut(*starts, rows.inner) : std::nullopt;
  if (!parts) return std::nullopt;
  Layout order = parts->outer;
  for (const Layout& part : {folded_positions, parts->inner}) {
    for (const Layout::Axis axis : part.axes()) {
      if (!order.append(axis)) return std::nullopt;
    }
  }
  return order;
}

}  // namespace group_turning

KILN_INLINE void turn_group(const Graph& graph, Groups& state, int use, const Space& rows) {
  const int id = state.find(state.instances[use].group);
  Group group = state.groups[id];
  if (group.hero >= 0 || !group.pieces.empty() || group.space != Space{rows.elements()}) return;
  const auto order = group_turning::order_of(state.instances[use].layout, rows);
  if (!order || order->contiguous()) return;
  std::vector<int> members;
  std::vector<Layout> turned;
  for (int k = 0; k < std::ssize(state.instances); ++k) {
    const Instance& instance = state.instances[k];
    if (instance.from_memory || state.find(instance.group) != id) continue;
    const auto layout = compose(*order, instance.layout);
    if (!layout) return;
    const Value& value = graph[instance.value];
    if (instance.same_as < 0 && (instance.operands.empty() || state.definition[instance.value] == k))
      group.argument_bytes += state.access_bytes(value, *layout) - state.access_bytes(value, instance.layout);
    members.push_back(k), turned.push_back(*layout);
  }
  if (!state.fits(group)) return;
  state.groups[id].argument_bytes = group.argument_bytes;
  for (size_t k = 0; k < members.size(); ++k) state.instances[members[k]].layout = turned[k];
}

}  // namespace kiln::detail
