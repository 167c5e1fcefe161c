#pragma once

#include <algorithm>
#include <climits>
#include <set>

#include "../base/sort_stably.hpp"
#include "hoist.hpp"

namespace kiln::detail {

namespace hoisting {

// Late groups share launches. That is given up only where it holds so many bytes for so many stages.
inline constexpr int64_t much_held = 16 << 10;
inline constexpr int long_wait = 8;

using Loads = std::vector<std::vector<int>>;  // instances

struct Producer {
  int group;  // -1 if there are several, or it is not one group
  int stage;  // INT_MAX if all was in memory from the start
};

/// What makes the last of these loaded instances.
inline Producer last_producer(Groups& state, const std::vector<int>& loads) {
  int producer = -1, last_stage = INT_MAX;
  for (const int load : loads) {
    const int value = state.instances[load].value, definition = state.definition[value];
    const int group = definition < 0 ? -1 : state.find(state.instances[definition].group);
    const int stage = group < 0 ? state.ready_stage[value] : state.groups[group].stage;
    if (stage < 0 || stage > last_stage) continue;
    producer = stage < last_stage || group == producer ? group : -1;
    last_stage = stage;
  }
  return {producer, last_stage};
}

inline bool try_join(const Graph& graph, Groups& state, int producer, int group, const std::vector<int>& loads) {
  std::vector<int> in_registers;
  for (const int load : loads) {
    const int definition = state.definition[state.instances[load].value];
    if (definition < 0 || state.find(state.instances[definition].group) != producer) continue;
    if (state.instances[load].from_memory) return false;
    in_registers.push_back(load);
  }
  const auto both = state.combined(state.groups[producer], state.groups[group]);
  if (!both) return false;
  for (const int load : in_registers) {
    const Instance &instance = state.instances[load], &definition = state.instances[state.definition[instance.value]];
    if (graph[instance.value].kind == Kind::reduce && both->space.parts > 1) return false;
    if (narrow(instance.layout, both->space) != narrow(definition.layout, both->space)) return false;
  }
  for (const int load : in_registers) state.instances[load].same_as = state.definition[state.instances[load].value];
  state.merge(producer, group);
  return true;
}

/// Whether the values that the plan makes for the group are much larger than its own.
inline bool holds_much(const Graph& graph, const Groups& state, const Group& group, const std::vector<int>& loads) {
  Size elements = 0, bytes = 0;
  std::set<int> held;
  for (const int load : loads) held.insert(state.instances[load].value);
  for (const int id : held) {
    const Value& value = graph[id];
    if (value.kind == Kind::buffer || value.kind == Kind::parameter) continue;
    elements += value.size;
    bytes += value.bytes();
  }
  return bytes >= much_held && elements >= 4 * group.space.results();
}

/// Moves a link of an accrual into the last other map that loads the same elements, or else right after its inputs.
inline void move_accrual(Groups& state, int id, int ready, const std::vector<int>& loads, const Loads& by_value) {
  int host = -1;
  for (const int load : loads) {
    const Instance& own = state.instances[load];
    if (own.layout.uniform()) continue;
    for (const int other : by_value[own.value]) {
      const int group = state.find(state.instances[other].group);
      const Group& reader = state.groups[group];
      const bool between = reader.stage < ready && reader.stage > state.groups[id].stage;
      if (!between || (host >= 0 && state.groups[host].stage <= reader.stage)) continue;
      if (state.instances[other].layout == own.layout && reader.space == state.groups[id].space &&
          state.combined(reader, state.groups[id]))
        host = group;
    }
  }
  if (host >= 0) return state.merge(host, id);
  state.groups[id].stage = ready - 1;
}

inline bool try_hoist(const Graph& graph, Groups& state, int id, const std::vector<int>& loads, const Loads& by_value) {
  Group& group = state.groups[id];
  const auto over_a_base = [&](const Piece& piece) { return graph[piece.place].has_base(); };
  if (std::ranges::any_of(group.pieces, over_a_base)) return false;
  const Producer last = last_producer(state, loads);
  if (last.group >= 0 && try_join(graph, state, last.group, id, loads)) return true;
  if (last.stage == INT_MAX) return false;
  if (group.accrues) {
    move_accrual(state, id, last.stage, loads, by_value);
    return true;
  }
  if (last.stage - group.stage <= long_wait || !holds_much(graph, state, group, loads)) return false;
  group.stage = last.stage - 1;
  return true;
}

}  // namespace hoisting

KILN_INLINE bool hoist(const Graph& graph, Groups& state) {
  hoisting::Loads loads(state.groups.size()), by_value(graph.values.size());
  for (size_t id = 0; id < state.instances.size(); ++id) {
    const Instance& instance = state.instances[id];
    if (instance.computed || instance.same_as >= 0) continue;
    loads[state.find(instance.group)].push_back(static_cast<int>(id));
    if (!graph[instance.value].inputs.empty()) by_value[instance.value].push_back(static_cast<int>(id));
  }
  std::vector<int> order;
  for (size_t group = 0; group < loads.size(); ++group) {
    if (!loads[group].empty()) order.push_back(static_cast<int>(group));
  }
  sort_stably(order, std::greater{}, [&](int group) { return state.groups[group].stage; });
  bool moved = false;
  for (const int group : order) moved |= hoisting::try_hoist(graph, state, group, loads[group], by_value);
  return moved;
}

}  // namespace kiln::detail
