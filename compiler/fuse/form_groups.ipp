#pragma once

#include <algorithm>
#include <map>

#include "../base/cost.hpp"
#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "accruals.hpp"
#include "expander.hpp"
#include "facts.hpp"
#include "form_groups.hpp"
#include "operand.hpp"
#include "origins.hpp"
#include "turn_group.hpp"

namespace kiln::detail {

namespace grouping {

// A value read through more index maps than this is stored, even if they are disjoint.
inline constexpr size_t max_copies = 8;

// Longer rows do not stay on chip, so a map gains nothing by joining their kernel.
inline constexpr int64_t most_turned_length = 1 << 15;

/// Why a value could not join its users; empty if it did.
using Refusal = std::string_view;
inline constexpr Refusal overlapping = "it is read through overlapping views";

class Grouper {
 public:
  Grouper(const Graph& graph, const Target& target, GroupingOptions options)
      : graph_(graph),
        target_(target),
        fusion_(options.fusion),
        nearly_free_(options.nearly_free),
        state_(graph, target, options.most_gathered),
        expander_(graph, target, options.fusion, state_),
        origins_(graph, target),
        facts_(gather_facts(graph, options.most_gathered)),
        accrues_(find_accruals(graph)) {}

  Groups run() && {
    for (int value = graph_.size() - 1; value >= 0; --value) {
      if ((facts_[value].output || !expander_.uses(value).empty() || state_.ready_stage[value] >= 0) &&
          (graph_[value].size > 0 || graph_[value].has_results())) {
        place(value);
      }
    }
    return std::move(state_);
  }

 private:
  /// Whether the value rounds the sums of a product for a kernel that goes by rows, and so cannot have that product.
  bool rounds_for_rows(int id) {
    const Value& value = graph_[id];
    const auto by_rows = [&](int use) { return state_.group_of(use).space.length > 1; };
    return value.kind == Kind::map && is_half(value.dtype) && facts_[value.inputs[0]].unrounded &&
           facts_[id].reduction < 0 && std::ranges::any_of(expander_.uses(id), by_rows);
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
    if (accrues_[id]) return start_accrual(id);
    if (rounds_for_rows(id)) return start_group(id, "it is narrower than the sums that it rounds");
    if (fusion_ && facts_[id].reduction >= 0) turn_users(id);
    if (fusion_ && value.kind != Kind::reduce && value.kind != Kind::product && !needed_whole(id)) {
      const bool one_stage = std::ranges::all_of(
          expander_.uses(id), [&, first = earliest_use(id)](int use) { return state_.group_of(use).stage == first; });
      if ((one_stage && join(id).empty()) || recompute(id)) return;
    }
    Refusal refusal = fusion_ ? join(id) : "fusion is off";
    if (refusal == overlapping && turn_readers(id)) refusal = join(id);
    if (!refusal.empty()) start_group(id, refusal);
  }

  /// Lets the maps that broadcast a reduction's results go by its rows, where a GPU then reads these only once.
  void turn_users(int id) {
    const Space& rows = graph_[facts_[id].reduction].space();
    const int stage = earliest_use(id);
    for (const int use : expander_.uses(id)) {
      const Instance& instance = state_.instances[use];
      if (!target_.gpu || instance.from_memory || state_.group_of(use).stage != stage) continue;
      if (narrow(instance.layout, rows).is_identity(graph_[id].size) || instance.layout.size() <= graph_[id].size)
        continue;
      if (instance.layout.size() != rows.elements() || rows.length > most_turned_length) continue;
      if (const auto order = order_by_rows(instance.layout, rows)) turn_group(graph_, state_, use, *order);
    }
  }

  /// Lets the maps that read all of a value in another order take its own, if their scattered stores then cost
  /// less than the launch that this saves. Says whether any did.
  bool turn_readers(int id) {
    if (!target_.gpu || graph_[id].size > scattered_in_a_launch(target_)) return false;
    const int stage = earliest_use(id);
    bool turned = false;
    for (const int use : expander_.uses(id)) {
      const Instance& instance = state_.instances[use];
      if (instance.from_memory || state_.group_of(use).stage != stage) continue;
      if (!instance.layout.contiguous() && instance.layout.permutes(graph_[id].size))
        turned |= turn_group(graph_, state_, use, inverse(instance.layout));
    }
    return turned;
  }

  /// The highest stage that uses the value; -1 if none does.
  int earliest_use(int id) {
    int stage = -1;
    for (const int use : expander_.uses(id)) stage = std::max(stage, state_.group_of(use).stage);
    return stage;
  }

  bool needed_whole(int id) const {
    return facts_[id].output ||
           std::ranges::any_of(expander_.uses(id), [&](int use) { return state_.instances[use].from_memory; });
  }

  static Group outline(const Group& group) {
    return {group.stage,  group.space, group.hero,           group.closed,
            group.reason, group.ops,   group.argument_bytes, group.written};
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
    state_.definition[id] = state_.add({id, group, Layout::identity(value.size)});
    state_.groups[group].argument_bytes = 8;
    state_.groups[group].written = value.bytes();
    expander_.expand(state_.definition[id], Layout::identity(value.size));
  }

  void start_accrual(int id) {
    start_group(id, "it adds up the steps of a loop, which would all be kept");
    state_.group_of(state_.definition[id]).accrues = true;
  }

  /// Groups of one stage that load the same elements become one, and load them once.
  void share_loads(int id) {
    std::map<std::pair<int, int64_t>, int> first_use;  // by stage and offset
    for (const int use : expander_.uses(id)) {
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
    for (const int use : expander_.uses(id)) state_.instances[use].computed = !state_.instances[use].from_memory;
    std::erase_if(expander_.uses(id), [&](int use) { return state_.instances[use].computed; });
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
      state_.groups[group].pieces.push_back({expander_.add_use(instance), id, where});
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
  int whole_buffer(int id, int group) {
    return expander_.add_use({id, group, Layout::identity(graph_[id].size), true});
  }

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
    for (const int use : expander_.uses(id)) {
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
    const std::vector<int>& uses = expander_.uses(id);
    Size evaluations = 0;
    for (const int use : uses) evaluations += state_.instances[use].layout.size();
    const bool dear = facts_[id].cost > nearly_free_ && (uses.size() > max_copies || evaluations > graph_[id].size);
    if (dear && !saves_traffic(id)) return false;
    std::map<int, Group> grown;
    for (const int use : uses) {
      Group& group =
          grown.try_emplace(state_.find(state_.instances[use].group), outline(state_.group_of(use))).first->second;
      group = expander_.with_value(group, id, state_.instances[use].layout);
      if (!state_.fits(group)) return false;
    }
    expander_.expand_all(uses);
    return true;
  }

  /// Computes the value in the groups that use it first, which become one.
  Refusal join(int id) {
    const Value& value = graph_[id];
    const int stage = earliest_use(id);
    if (stage < 0) return "an output";
    std::vector<int> uses;
    std::map<int, int> users;  // their groups, each with a use
    for (const int use : expander_.uses(id)) {
      if (state_.group_of(use).stage != stage) continue;
      if (state_.instances[use].from_memory) return "a kernel needs it in memory";
      uses.push_back(use);
      users.emplace(state_.find(state_.instances[use].group), use);
    }
    const bool stored = uses.size() < expander_.uses(id).size() || facts_[id].output;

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
      joint->argument_bytes -= expander_.bytes_of(state_.instances[use]);
    }
    if (const Refusal refusal = check_layouts(id, layouts, stored); !refusal.empty()) return refusal;
    const int store_bytes = stored ? state_.access_bytes(value, layouts.front()) : 0;
    joint->argument_bytes += store_bytes;
    for (const Layout& layout : layouts) joint = expander_.with_value(*joint, id, layout);
    if (!state_.fits(*joint)) return "the next kernel is at the limit of operations or arguments";

    for (const auto& [group, use] : users) state_.merge(first, group);
    state_.groups[first].space = joint->space;
    state_.groups[first].argument_bytes += store_bytes;
    const int instance = expander_.expand_all(uses);
    if (stored) state_.definition[id] = instance;
    if (stored) share_loads(id);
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

  Refusal check_layouts(int id, const std::vector<Layout>& layouts, bool stored) {
    const Value& value = graph_[id];
    const bool single = layouts.size() == 1;
    if (value.kind == Kind::product || value.kind == Kind::reduce) {
      return single && layouts.front().is_identity(value.size) ? "" : "it is read through a view";
    }
    if (stored) return single && layouts.front().permutes(value.size) ? "" : "it is needed whole, and read in parts";
    Size evaluations = 0;
    for (const Layout& layout : layouts) evaluations += layout.size();
    if (evaluations <= value.size) return {};
    if (!single) return overlapping;
    return repays_storing(id, evaluations) ? "it is broadcast, and dear to recompute" : "";
  }

  /// Whether a launch for the value takes less time than so many evaluations of its elements.
  bool repays_storing(int id, Size evaluations) {
    // A CPU's loops leave much of such work outside. On a GPU, what follows from a fold mostly joins that one's launch.
    const Size again = cost({.operations = evaluations * facts_[id].cost / (target_.gpu ? 1 : 2)}, target_);
    const Size apart = cost({.launches = 1}, target_) / (target_.gpu && facts_[id].reduction >= 0 ? 4 : 1);
    if (again <= apart) return false;
    state_.notes.insert(
        formatted("A broadcast value of {} elements is stored, for about {}. To compute it at each use would take {}.",
                  hint(graph_[id].size), cost_as_text(apart), cost_as_text(again)));
    return true;
  }

  const Graph& graph_;
  const Target& target_;
  bool fusion_;
  int nearly_free_;
  Groups state_;
  Expander expander_;
  Origins origins_;
  std::vector<ValueFacts> facts_;
  std::vector<bool> accrues_;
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
