#pragma once

#include <optional>
#include <vector>

#include "turn_group.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Layout> order_by_rows(const Layout& broadcast, const Space& rows) {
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

KILN_INLINE bool turn_group(const Graph& graph, Groups& state, int use, const Layout& order) {
  Group& group = state.group_of(use);
  if (group.hero >= 0 || !group.pieces.empty() || group.space != Space{order.size()}) return false;
  if (order.contiguous()) return false;
  Group after = group;
  std::vector<int> members;
  std::vector<Layout> turned;
  for (int k = use, next = -1; next != use; k = next) {
    const Instance& instance = state.instances[k];
    next = instance.next;
    if (instance.from_memory) continue;
    const auto layout = compose(order, instance.layout);
    if (!layout) return false;
    const Value& value = graph[instance.value];
    if (instance.same_as < 0 && (instance.operands.empty() || state.definition[instance.value] == k))
      after.argument_bytes += state.access_bytes(value, *layout) - state.access_bytes(value, instance.layout);
    members.push_back(k), turned.push_back(*layout);
  }
  if (!state.fits(after)) return false;
  group.argument_bytes = after.argument_bytes;
  for (size_t k = 0; k < members.size(); ++k) state.instances[members[k]].layout = turned[k];
  return true;
}

}  // namespace kiln::detail
