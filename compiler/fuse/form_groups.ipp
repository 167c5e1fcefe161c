#pragma once

#include <algorithm>
#include <map>

#include "../base/hardware.hpp"
#include "form_groups.hpp"
#include "operand.hpp"
#include "origins.hpp"
#include "turn_group.hpp"

namespace kiln::detail {

namespace grouping {

// Costs, in additions: of each element's load, and of a whole launch.
inline constexpr int load_cost = 2;
inline int64_t launch_cost(const Target& target) {
  return hardware::launch_cost(target).additions * target.compute_units;
}

// A value read through more index maps than this is stored, even if they are disjoint.
inline constexpr size_t max_copies = 8;

// Longer rows do not stay on chip, so a map gains nothing by joining their kernel.
inline constexpr int64_t most_turned_length = 1 << 15;

/// Why a value could not join its users; empty if it did.
using Refusal = std::string_view;

class Grouper {
 public:
  Grouper(const Graph& graph, const Target& target, GroupingOptions options)
      : graph_(graph),
        target_(target),
        fusion_(options.fusion),
        nearly_free_(options.nearly_free),
        most_gathered_(options.most_gathered),
        launch_cost_(launch_cost(target)),
        state_(graph, target, options.most_gathered),
        origins_(graph, target),
        facts_(graph.values.size()) {
    size_t edges = graph.outputs.size();
    for (int value = 0; value < graph.size(); ++value)
      estimate(value), weigh(value), edges += graph[value].inputs.size();
    state_.instances.reserve(edges + edges / 4);  // they are large, and most edges have one
    for (const int output : graph.outputs) facts_[output].output = true;
  }

  Groups run() && {
    for (int value = graph_.size() - 1; value >= 0; --value) {
      if ((facts_[value].output || !facts_[value].uses.empty() || state_.ready_stage[value] >= 0) &&
          (graph_[value].size > 0 || graph_[value].has_results())) {
        place(value);
      }
    }
    return std::move(state_);
  }

 private:
  struct Facts {
    bool output = false;
    int cost = load_cost;    // of one element, back to what is in memory anyway
    int reduction = -1;      // a reduction that it follows from, element for element
    Size held = 0;           // the bytes of other kernels' results that it keeps alive until it is computed
    bool unrounded = false;  // it follows, element for element, from the f32 sums of a product of f16 or bf16
    bool urgent = false;     // those are so many that it is stored at once
    std::vector<int> uses;
  };

  void estimate(int id) {
    const Value& value = graph_[id];
    Facts& facts = facts_[id];
    if (value.kind == Kind::scalar || value.kind == Kind::iota) facts.cost = 0;
    if (value.kind == Kind::view) facts.cost = facts_[value.inputs[0]].cost;
    if (value.kind == Kind::gather) facts.cost = 2 * load_cost + facts_[value.inputs[1]].cost;
    if (value.kind == Kind::reduce && value.space().parts == 1) facts.reduction = id;
    if (value.kind == Kind::product) facts.unrounded = value.contraction().spec.unrounded != 0;
    if (value.kind != Kind::map) return;
    facts.cost = row_of(value.op).cost;
    for (const int input : value.inputs) {
      facts.cost = std::min(facts.cost + facts_[input].cost, 1 << 20);
      facts.reduction = std::max(facts.reduction, facts_[input].reduction);
      facts.unrounded |= facts_[input].unrounded && !is_half(value.dtype);
    }
    // Whatever a value of 16 bits has cost, it is better stored than its wide form.
    if (value.op == Op::cast && is_half(graph_[value.inputs[0]].dtype) && facts.reduction < 0)
      facts.cost = std::min(facts.cost, load_cost + row_of(Op::cast).cost);
  }

  /// Whether the value rounds the sums of a product for a kernel that goes by rows, and so cannot have that product.
  bool rounds_for_rows(int id) {
    const Value& value = graph_[id];
    const auto by_rows = [&](int use) { return state_.group_of(use).space.length > 1; };
    return value.kind == Kind::map && is_half(value.dtype) && facts_[value.inputs[0]].unrounded &&
           facts_[id].reduction < 0 && std::ranges::any_of(facts_[id].uses, by_rows);
  }

  void weigh(int id) {
    const Value& value = graph_[id];
    Facts& facts = facts_[id];
    if (most_gathered_ == INT64_MAX) return;
    for (const int input : value.inputs) facts.held += facts_[input].held;
    facts.urgent = facts.held > greater(most_gathered_, 4 * value.bytes());
    const bool fuses = value.kind == Kind::map || value.kind == Kind::gather || value.kind == Kind::reduce;
    if (value.kind != Kind::view && !value.inputs.empty() && (facts.urgent || !fuses)) facts.held = value.bytes();
  }

  void place(int id) {
    const Value& value = graph_[id];
    switch (value.kind) {
      case Kind::buffer:
      case Kind::parameter: return share_loads(id);
      case Kind::scalar:
      case Kind::iota: return place_generator(id);
      case Kind::view: return start_group(id, facts_[id].output ? "an output" : "a view that strides cannot express");
      case Kind::place: return place_pieces(id);
      case Kind::routine:
      case Kind::scan:
      case Kind::chain: return place_opaque(id);
      case Kind::result: {
        share_loads(id);
        int& stage = state_.ready_stage[value.inputs[0]];
        stage = std::max(stage, earliest_use(id) + 1);
        return;
      }
      default: break;
    }
    if (facts_[id].urgent) return start_group(id, "left for later, it would keep much memory alive");
    if (rounds_for_rows(id)) return start_group(id, "it is narrower than the sums that it rounds");
    if (fusion_ && facts_[id].reduction >= 0) turn_users(id);
    if (fusion_ && value.kind != Kind::reduce && value.kind != Kind::product && !needed_whole(id)) {
      const bool one_stage = std::ranges::all_of(
          facts_[id].uses, [&, first = earliest_use(id)](int use) { return state_.group_of(use).stage == first; });
      if ((one_stage && join(id).empty()) || recompute(id)) return;
    }
    const Refusal refusal = fusion_ ? join(id) : "fusion is off";
    if (!refusal.empty()) start_group(id, refusal);
  }

  /// Lets the maps that broadcast a reduction's results go by its rows, where a GPU then reads these only once.
  void turn_users(int id) {
    const Space& rows = graph_[facts_[id].reduction].space();
    const int stage = earliest_use(id);
    for (const int use : facts_[id].uses) {
      const Instance& instance = state_.instances[use];
      if (!target_.gpu || instance.from_memory || state_.group_of(use).stage != stage) continue;
      if (narrow(instance.layout, rows).is_identity(graph_[id].size) || instance.layout.size() <= graph_[id].size)
        continue;
      if (rows.elements() >= hardware::filling(target_) && rows.length <= most_turned_length)
        turn_group(graph_, state_, use, rows);
    }
  }

  /// The highest stage that uses the value; -1 if none does.
  int earliest_use(int id) {
    int stage = -1;
    for (const int use : facts_[id].uses) stage = std::max(stage, state_.group_of(use).stage);
    return stage;
  }

  bool needed_whole(int id) const {
    return facts_[id].output ||
           std::ranges::any_of(facts_[id].uses, [&](int use) { return state_.instances[use].from_memory; });
  }

  /// What computing `value` through `layout` reads.
  std::vector<Instance> operands_of(int id, int group, const Layout& layout) const {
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

  /// A gather reads its table through views, unless a dense copy would repay its pass over memory, or spare the rest
  /// of a larger value from being computed and stored.
  Instance table_of(const Value& gather, int group) const {
    const int id = gather.inputs[0];
    const Layout whole = Layout::identity(graph_[id].size);
    const auto [source, layout] = through_views(graph_, id, whole);
    const Value& viewed = graph_[source];
    const bool lazy = viewed.kind == Kind::map || viewed.kind == Kind::gather || viewed.kind == Kind::iota ||
                      viewed.kind == Kind::view;
    const auto worth_a_copy = [&](const Layout& through) {
      if (lazy && viewed.size > whole.size()) return true;
      const bool by_lines = magnitude(through.innermost().stride) <= 2;  // neighbours share a cache line
      return gather.size > greater(by_lines ? whole.size() : whole.size() / 8, launch_cost_ / 64);
    };
    return layout.contiguous() || (fusion_ && !worth_a_copy(layout)) ? Instance{source, group, layout, true}
                                                                     : Instance{id, group, whole, true};
  }

  int bytes_of(const Instance& instance) const { return state_.access_bytes(graph_[instance.value], instance.layout); }

  /// What a group would be, lists apart, with the value computed in it through `layout`.
  Group with_value(Group group, int id, const Layout& layout) const {
    ++group.ops;
    for (const Instance& operand : operands_of(id, 0, layout)) group.argument_bytes += bytes_of(operand);
    if (graph_[id].kind == Kind::product) group.argument_bytes += state_.product_bytes();
    return group;
  }

  static Group outline(const Group& group) {
    return {group.stage,  group.space, group.hero,           group.closed,
            group.reason, group.ops,   group.argument_bytes, group.written};
  }

  /// Adds an instance that is loaded, until its value is placed.
  int add_use(Instance instance) {
    const int id = static_cast<int>(state_.instances.size());
    state_.groups[instance.group].argument_bytes += bytes_of(instance);
    facts_[instance.value].uses.push_back(id);
    state_.instances.push_back(std::move(instance));
    return id;
  }

  /// Computes an instance in its group.
  void expand(int instance, const Layout& layout) {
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

  /// Computes these uses where they are, equal ones once, and returns the first.
  int expand_all(const std::vector<int>& uses) {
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

  int add_group(int stage, const Space& space, std::string_view reason) {
    state_.groups.push_back({.stage = stage, .space = space, .closed = !fusion_, .reason = reason});
    return static_cast<int>(state_.groups.size()) - 1;
  }

  void start_group(int id, std::string_view reason) {
    const Value& value = graph_[id];
    share_loads(id);
    const int group =
        add_group(earliest_use(id) + 1, value.kind == Kind::reduce ? value.space() : Space{value.size}, reason);
    state_.definition[id] = static_cast<int>(state_.instances.size());
    state_.instances.push_back({id, group, Layout::identity(value.size)});
    state_.groups[group].argument_bytes = 8;
    state_.groups[group].written = value.bytes();
    expand(state_.definition[id], Layout::identity(value.size));
  }

  /// Groups of one stage that load the same elements become one, and load them once.
  void share_loads(int id) {
    std::map<std::pair<int, int64_t>, int> first_use;  // by stage and offset
    for (const int use : facts_[id].uses) {
      const Instance& instance = state_.instances[use];
      if (instance.from_memory || instance.computed || instance.layout.size() > graph_[id].size) continue;
      if (instance.layout.uniform()) continue;
      const int first =
          first_use.try_emplace({state_.group_of(use).stage, key_of(instance.layout.offset)}, use).first->second;
      const int into = state_.find(state_.instances[first].group), from = state_.find(instance.group);
      const Group &a = state_.groups[into], &b = state_.groups[from];
      if (into != from && state_.instances[first].layout == instance.layout && state_.combined(a, b))
        state_.merge(into, from);
    }
  }

  /// Scalars and positions are free wherever they are used.
  void place_generator(int id) {
    for (const int use : facts_[id].uses) state_.instances[use].computed = !state_.instances[use].from_memory;
    std::erase_if(facts_[id].uses, [&](int use) { return state_.instances[use].computed; });
    if (!needed_whole(id)) return;
    start_group(id, facts_[id].output ? "an output" : "a kernel needs it in memory");
    state_.groups.back().argument_bytes += 8;
  }

  /// Each piece is a group that writes straight into the buffer.
  void place_pieces(int id) {
    const Value& value = graph_[id];
    const Placement& placement = value.placement();
    share_loads(id);
    const int stage = state_.ready_stage[id] = earliest_use(id) + 1;
    for (size_t k = 0; k < placement.pieces.size(); ++k) {
      const Layout& where = placement.pieces[k];
      const int piece = value.inputs[k + (placement.has_base ? 1 : 0)];
      const int group = add_group(stage, {where.size()}, "writes part of an array");
      const Reading reading = through_views(graph_, piece, Layout::identity(where.size()));
      const Instance instance{reading.value, group, reading.layout, graph_[reading.value].kind == Kind::view};
      state_.groups[group].pieces.push_back({add_use(instance), id, where});
      state_.groups[group].argument_bytes += state_.access_bytes(value, where);
      if (placement.has_base && k == 0) state_.groups[group].reads.push_back(whole_buffer(value.inputs[0], group));
      if (k > 0 && alternate(placement.pieces[k - 1], where)) merge_if_possible(state_.find(group - 1), group);
    }
  }

  /// As the parts of complex numbers do, or of a long array of short rows. Written apart, each would move all of the
  /// memory.
  static bool alternate(const Layout& first, const Layout& second) {
    const bool thin = !first.contiguous() && first.size() >= 1 << 18;  // exactly: a fold's bits may follow
    return (first.innermost().stride == 2 || thin) && second.offset > first.offset &&
           second.offset - first.offset <= (thin ? 16 : 1) && std::ranges::equal(first.axes(), second.axes());
  }

  void merge_if_possible(int into, int from) {
    if (state_.combined(state_.groups[into], state_.groups[from])) state_.merge(into, from);
  }

  /// A use of all of a value, from the start of a buffer.
  int whole_buffer(int id, int group) { return add_use({id, group, Layout::identity(graph_[id].size), true}); }

  void place_opaque(int id) {
    const int group = add_group(state_.ready_stage[id], {}, "it has kernels of its own");
    state_.groups[group].hero = id;
    state_.groups[group].closed = true;
    std::span<const int> inputs = graph_[id].inputs;
    if (graph_[id].kind == Kind::routine) inputs = inputs.first(graph_[id].call().inputs.size());  // not its check
    if (graph_[id].kind == Kind::chain) inputs = inputs.first(graph_[id].chain().arrays);
    for (const int input : inputs) state_.groups[group].reads.push_back(whole_buffer(input, group));
  }

  /// Whether the groups that use the value each go through it once, and had better do so from its origins.
  bool saves_traffic(int id) {
    if (!origins_.is_near(id)) return false;
    std::vector<int> readers;  // a use for each group and layout
    Size evaluations = 0;
    for (const int use : facts_[id].uses) {
      const Instance& instance = state_.instances[use];
      const auto same = [&](int other) {
        return &state_.group_of(other) == &state_.group_of(use) && state_.instances[other].layout == instance.layout;
      };
      if (std::ranges::any_of(readers, same)) continue;
      if (readers.size() == max_copies || instance.layout.size() > graph_[id].size) return false;
      readers.push_back(use);
      evaluations += instance.layout.size();
    }
    return origins_.beat_storing(id, evaluations);
  }

  /// Computes the value in each group that uses it, if it is nearly free, they want different parts of it, or that
  /// moves less memory.
  bool recompute(int id) {
    const std::vector<int>& uses = facts_[id].uses;
    Size evaluations = 0;
    for (const int use : uses) evaluations += state_.instances[use].layout.size();
    const bool dear = facts_[id].cost > nearly_free_ && (uses.size() > max_copies || evaluations > graph_[id].size);
    if (dear && !saves_traffic(id)) return false;
    std::map<int, Group> grown;
    for (const int use : uses) {
      Group& group =
          grown.try_emplace(state_.find(state_.instances[use].group), outline(state_.group_of(use))).first->second;
      group = with_value(group, id, state_.instances[use].layout);
      if (!state_.fits(group)) return false;
    }
    expand_all(uses);
    return true;
  }

  /// Computes the value in the groups that use it first, which become one.
  Refusal join(int id) {
    const Value& value = graph_[id];
    const int stage = earliest_use(id);
    if (stage < 0) return "an output";
    std::vector<int> uses;
    std::map<int, int> users;  // their groups, each with a use
    for (const int use : facts_[id].uses) {
      if (state_.group_of(use).stage != stage) continue;
      if (state_.instances[use].from_memory) return "a kernel needs it in memory";
      uses.push_back(use);
      users.emplace(state_.find(state_.instances[use].group), use);
    }
    const bool stored = uses.size() < facts_[id].uses.size() || facts_[id].output;

    const int first = users.begin()->first;
    std::optional<Group> joint = outline(state_.groups[first]);
    for (const auto& [group, use] : users) {
      if (joint && group != first) joint = state_.combined(*joint, state_.groups[group]);
    }
    if (!joint) return "kernels of different shapes read it";
    if (const Refusal refusal = reshape_for(*joint, id, state_.instances[uses.front()].layout); !refusal.empty())
      return refusal;

    std::vector<Layout> layouts;
    for (const int use : uses) {
      const Layout layout = narrow(state_.instances[use].layout, joint->space);
      if (std::ranges::find(layouts, layout) == layouts.end()) layouts.push_back(layout);
      if (layouts.size() > max_copies) return "it is read through many views";
      joint->argument_bytes -= bytes_of(state_.instances[use]);
    }
    if (const Refusal refusal = check_layouts(id, layouts, stored); !refusal.empty()) return refusal;
    const int store_bytes = stored ? state_.access_bytes(value, layouts.front()) : 0;
    joint->argument_bytes += store_bytes;
    for (const Layout& layout : layouts) joint = with_value(*joint, id, layout);
    if (!state_.fits(*joint)) return "the next kernel is at the limit of operations or arguments";

    for (const auto& [group, use] : users) state_.merge(first, group);
    state_.groups[first].space = joint->space;
    state_.groups[first].argument_bytes += store_bytes;
    const int instance = expand_all(uses);
    if (stored) state_.definition[id] = instance;
    return {};
  }

  /// A product needs a map to be its consumers. A reduction, and what follows from one, needs the kernel to run by
  /// rows.
  Refusal reshape_for(Group& group, int id, const Layout& layout) const {
    const Value& value = graph_[id];
    if (value.kind == Kind::product) {
      const bool free_map = group.hero < 0 && group.space == Space{value.size};
      return free_map ? "" : "its reader does not go through it element by element";
    }
    const bool broadcast = layout.size() > value.size;
    if (facts_[id].reduction >= 0 && (value.kind == Kind::reduce || broadcast)) {
      const Space& space = graph_[facts_[id].reduction].space();
      const auto by_rows = state_.combined(group, Group{.space = space, .reason = {}});
      if (by_rows && narrow(layout, space).is_identity(value.size)) {
        group.space = space;
        return {};
      }
    }
    if (value.kind != Kind::reduce) return {};
    return value.space().parts > 1 ? "the first of a reduction's two stages"
                                   : "its reader does not go by the same rows";
  }

  Refusal check_layouts(int id, const std::vector<Layout>& layouts, bool stored) const {
    const Value& value = graph_[id];
    const bool single = layouts.size() == 1;
    if (value.kind == Kind::product || value.kind == Kind::reduce) {
      return single && layouts.front().is_identity(value.size) ? "" : "it is read through a view";
    }
    if (stored) return single && layouts.front().permutes(value.size) ? "" : "it is needed whole, and read in parts";
    Size evaluations = 0;
    for (const Layout& layout : layouts) evaluations += layout.size();
    if (evaluations <= value.size) return {};
    if (!single) return "it is read through overlapping views";
    return evaluations <= launch_cost_ / std::max(facts_[id].cost, 1) ? "" : "it is broadcast, and dear to recompute";
  }

  const Graph& graph_;
  const Target& target_;
  bool fusion_;
  int nearly_free_;
  int64_t most_gathered_, launch_cost_;
  Groups state_;
  Origins origins_;
  std::vector<Facts> facts_;
};

}  // namespace grouping

KILN_INLINE Groups form_groups(const Graph& graph, const Target& target, GroupingOptions options) {
  Groups groups = grouping::Grouper(graph, target, options).run();
  for (int value = 0; value < graph.size(); ++value) {
    if (graph[value].kind == Kind::result) groups.ready_stage[value] = groups.ready_stage[graph[value].inputs[0]];
  }
  return groups;
}

}  // namespace kiln::detail
