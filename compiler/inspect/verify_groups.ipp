#pragma once

#include "site.hpp"
#include "verify.hpp"

namespace kiln::detail {

namespace verifying {

class GroupsChecker {
 public:
  GroupsChecker(const Graph& graph, const Groups& state) : graph_(graph), state_(state) {}

  void run() const {
    for (int id = 0; id < std::ssize(state_.instances); ++id) {
      const Instance& instance = state_.instances[id];
      Site{"#", id}.require(is_index(instance.value, graph_.values) && is_index(instance.group, state_.groups),
                            "an instance must be of a value, and in a group");
    }
    for (int id = 0; id < graph_.size(); ++id) check_definition(id);
    for (int id = 0; id < std::ssize(state_.groups); ++id) {
      if (state_.groups[id].merged_into < 0) check_group(id);
    }
    for (int id = 0; id < std::ssize(state_.instances); ++id) check_instance(id);
    for (const int id : graph_.outputs)
      Site{"%", id}.require(is_given(graph_[id]) || stage_of(id) >= 0, "each output must be stored");
  }

 private:
  int group_of(int instance) const { return state_.find(state_.instances[instance].group); }
  bool is_in(int instance, int group) const {
    return is_index(instance, state_.instances) && group_of(instance) == group;
  }

  /// The stage that leaves a value in memory; -1 if none does.
  int stage_of(int value) const {
    const int definition = state_.definition[value];
    return definition < 0 ? state_.ready_stage[value] : state_.groups[group_of(definition)].stage;
  }

  void check_definition(int value) const {
    const int id = state_.definition[value];
    if (id < 0) return;
    const Site site{"%", value};
    site.require(is_index(id, state_.instances) && state_.instances[id].value == value && state_.instances[id].computed,
                 "a definition must compute its value");
    site.require(state_.instances[id].layout.permutes(graph_[value].size),
                 "a definition must compute each element once");
  }

  void check_group(int id) const {
    const Group& group = state_.groups[id];
    const Site site{"group ", id};
    site.require(group.ops <= 1 || state_.fits(group), "fusion must keep to the limits of operations and arguments");
    if (group.hero >= 0) {
      const bool shapes = is_index(group.hero, graph_.values) &&
                          (graph_[group.hero].kind == Kind::product || graph_[group.hero].has_results());
      site.require(shapes && group.space.length == 1,
                   "a hero must be a product, a routine or a scan, with no reduction beside it");
    }
    for (const int read : group.reads) site.require(is_in(read, id), "a group must read instances of its own");
    for (const Piece& piece : group.pieces) {
      site.require(is_in(piece.instance, id), "a group must write instances of its own");
      site.require(is_index(piece.place, graph_.values) && graph_[piece.place].kind == Kind::place &&
                       state_.ready_stage[piece.place] <= group.stage,
                   "a piece must be written by the stage that finishes its place");
    }
  }

  void check_instance(int id) const {
    const Instance& instance = state_.instances[id];
    const Value& value = graph_[instance.value];
    const int own = group_of(id);
    const Group& group = state_.groups[own];
    const Site outer{"group ", own}, site{"#", id, &outer};
    site.require(stays_within(instance.layout, value.size), "a layout must stay within its value");
    site.require(instance.from_memory || goes_over(instance.layout, group.space),
                 "a layout must go over its group's elements or results");
    if (instance.same_as >= 0) {
      site.require(is_in(instance.same_as, own), "what stands for an instance must be in its group");
      const Instance& other = state_.instances[instance.same_as];
      site.require(
          other.value == instance.value && narrow(other.layout, group.space) == narrow(instance.layout, group.space),
          "what stands for an instance must be equal to it");
    } else if (instance.computed) {
      for (const int operand : instance.operands) {
        site.require(is_in(operand, own) && state_.instances[operand].value < instance.value,
                     "operands must be earlier values, in the same group");
      }
      site.require(value.kind != Kind::product || group.hero == instance.value, "a product must be its group's hero");
      site.require(value.kind != Kind::reduce || group.space == value.space(),
                   "a reduction must have its group's space");
    } else {
      site.require(is_given(value) || stage_of(instance.value) > group.stage,
                   "what is loaded must be stored by an earlier stage");
    }
  }

  const Graph& graph_;
  const Groups& state_;
};

}  // namespace verifying

KILN_INLINE void verify(const Graph& graph, const Groups& groups) { verifying::GroupsChecker(graph, groups).run(); }

}  // namespace kiln::detail
