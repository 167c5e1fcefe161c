#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include "../base/cost.hpp"
#include "../base/hardware.hpp"
#include "expander.hpp"
#include "operand.hpp"

namespace kiln::detail {

KILN_INLINE Expander::Expander(const Graph& graph, const Target& target, bool fusion, Groups& state)
    : graph_(graph), target_(target), fusion_(fusion), state_(state), uses_(graph.values.size()) {
  size_t edges = graph.outputs.size();
  for (const Value& value : graph.values) edges += value.inputs.size();
  state.instances.reserve(edges + edges / 4);  // they are large, and most edges have one
}

KILN_INLINE std::vector<Instance> Expander::operands_of(int id, int group, const Layout& layout) const {
  const Value& value = graph_[id];
  const auto read = [&](int input, const Layout& through) {
    const Reading reading = through_views(graph_, input, through);
    return Instance{reading.value, group, reading.layout, graph_[reading.value].kind == Kind::view};
  };
  switch (value.kind) {
    case Kind::view: return {read(value.inputs[0], value.layout())};
    case Kind::gather: return {table_of(value, group), read(value.inputs[1], layout)};
    case Kind::reduce: return {read(value.inputs[0], Layout::identity(value.space().elements()))};
    case Kind::product: {
      const Reading a = strided_operand(graph_, value, 0), b = strided_operand(graph_, value, 1);
      return {{a.value, group, a.layout, true}, {b.value, group, b.layout, true}};
    }
    default: break;
  }
  std::vector<Instance> operands;
  operands.reserve(value.inputs.size());
  for (const int input : value.inputs) operands.push_back(read(input, layout));
  return operands;
}

// A gather reads its table through views, unless a dense copy would repay its pass over memory, or spare the rest
// of a larger value from being computed and stored.
KILN_INLINE Instance Expander::table_of(const Value& gather, int group) const {
  const int id = gather.inputs[0];
  const Layout whole = Layout::identity(graph_[id].size);
  const auto [source, layout] = through_views(graph_, id, whole);
  const Value& viewed = graph_[source];
  const bool lazy =
      viewed.kind == Kind::map || viewed.kind == Kind::gather || viewed.kind == Kind::iota || viewed.kind == Kind::view;
  const auto worth_a_copy = [&](const Layout& through) {
    if (lazy && viewed.size > whole.size()) return true;
    // On an H200, a launch costs more than so many elements' addresses.
    const Size few = through.innermost().stride == 1 ? greater(4 * whole.size(), 64 * hardware::filling(target_))
                                                     : Size(12 * hardware::filling(target_));
    if (target_.gpu && gather.size <= few) return false;
    const bool by_lines = magnitude(through.innermost().stride) <= 2;  // neighbours share a cache line
    return gather.size > greater(by_lines ? whole.size() : whole.size() / 8, scattered_in_a_launch(target_));
  };
  return layout.contiguous() || (fusion_ && !worth_a_copy(layout)) ? Instance{source, group, layout, true}
                                                                   : Instance{id, group, whole, true};
}

KILN_INLINE int Expander::bytes_of(const Instance& instance) const {
  return state_.access_bytes(graph_[instance.value], instance.layout);
}

KILN_INLINE Group Expander::with_value(Group group, int id, const Layout& layout) const {
  ++group.ops;
  for (const Instance& operand : operands_of(id, 0, layout)) group.argument_bytes += bytes_of(operand);
  if (graph_[id].kind == Kind::product) group.argument_bytes += state_.product_bytes();
  return group;
}

KILN_INLINE int Expander::add_use(Instance instance) {
  state_.groups[instance.group].argument_bytes += bytes_of(instance);
  std::vector<int>& uses = uses_[instance.value];
  return uses.emplace_back(state_.add(std::move(instance)));
}

KILN_INLINE void Expander::expand(int instance, const Layout& layout) {
  const int id = state_.instances[instance].value, group = state_.find(state_.instances[instance].group);
  ++state_.groups[group].ops;
  std::vector<int> operands;
  for (Instance& operand : operands_of(id, group, layout)) operands.push_back(add_use(std::move(operand)));
  if (graph_[id].kind == Kind::product) {
    state_.groups[group].hero = id;
    state_.groups[group].argument_bytes += state_.product_bytes();
  }
  state_.instances[instance].layout = layout;
  state_.instances[instance].operands = std::move(operands);
  state_.instances[instance].computed = true;
}

KILN_INLINE int Expander::expand_all(const std::vector<int>& uses) {
  std::map<int, std::vector<int>> expanded;  // by group
  for (const int use : uses) {
    Group& group = state_.group_of(use);
    group.argument_bytes -= bytes_of(state_.instances[use]);
    const Layout layout = narrow(state_.instances[use].layout, group.space);
    std::vector<int>& earlier = expanded[state_.find(state_.instances[use].group)];
    const auto equal =
        std::ranges::find_if(earlier, [&](int instance) { return state_.instances[instance].layout == layout; });
    if (equal != earlier.end()) {
      state_.instances[use].same_as = *equal;
    } else {
      expand(use, layout);
      earlier.push_back(use);
    }
  }
  return uses.front();
}

}  // namespace kiln::detail
