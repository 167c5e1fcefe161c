#pragma once

#include <algorithm>
#include <climits>

#include "hoist.hpp"

namespace kiln::detail {

namespace hoisting {

/// The one group that makes the last of these loaded terms; -1 if there is none, or several.
inline int last_producer(Groups& state, const std::vector<int>& loads) {
  int producer = -1, last_stage = INT_MAX;
  for (const int load : loads) {
    const int value = state.terms[load].value, home = state.home[value];
    const int group = home < 0 ? -1 : state.find(state.terms[home].group);
    const int stage = group < 0 ? state.ready_stage[value] : state.groups[group].stage;
    if (stage < 0 || stage > last_stage) continue;
    producer = stage < last_stage || group == producer ? group : -1;
    last_stage = stage;
  }
  return producer;
}

inline void try_hoist(const Graph& graph, Groups& state, int group, const std::vector<int>& loads) {
  const auto over_a_base = [&](const Piece& piece) { return graph[piece.place].placement().has_base; };
  const int producer = last_producer(state, loads);
  if (producer < 0 || std::ranges::any_of(state.groups[group].pieces, over_a_base)) return;
  const auto both = state.combined(state.groups[producer], state.groups[group]);
  if (!both) return;

  std::vector<int> in_registers;
  for (const int load : loads) {
    const Term& term = state.terms[load];
    const int home = state.home[term.value];
    if (home < 0 || state.find(state.terms[home].group) != producer) continue;
    const bool partial = graph[term.value].kind == Kind::reduce && both->space.parts > 1;
    if (term.from_memory || partial) return;
    if (narrow(term.layout, both->space) != narrow(state.terms[home].layout, both->space)) return;
    in_registers.push_back(load);
  }
  for (const int load : in_registers) state.terms[load].same_as = state.home[state.terms[load].value];
  state.merge(producer, group);
}

}  // namespace hoisting

KILN_INLINE void hoist(const Graph& graph, Groups& state) {
  std::vector<std::vector<int>> loads(state.groups.size());
  for (size_t id = 0; id < state.terms.size(); ++id) {
    const Term& term = state.terms[id];
    if (!term.computed && term.same_as < 0) loads[state.find(term.group)].push_back(static_cast<int>(id));
  }
  std::vector<int> order;
  for (size_t group = 0; group < loads.size(); ++group) {
    if (!loads[group].empty()) order.push_back(static_cast<int>(group));
  }
  std::ranges::stable_sort(order, std::greater{}, [&](int group) { return state.groups[group].stage; });
  for (const int group : order) hoisting::try_hoist(graph, state, group, loads[group]);
}

}  // namespace kiln::detail
