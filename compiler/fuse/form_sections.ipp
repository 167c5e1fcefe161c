#pragma once

#include <algorithm>
#include <iterator>

#include "../base/sort_stably.hpp"
#include "form_sections.hpp"

namespace kiln::detail {

namespace lowering {

using Code = Instruction::Code;

class Lowerer {
 public:
  Lowerer(const Graph& graph, const Groups& state)
      : graph_(graph), state_(state), instruction_of_(state.instances.size(), -1) {}

  /// `stored` lists the instances whose values go to buffers of their own.
  Section lower(const Group& group, const std::vector<int>& stored) {
    section_ = {group.stage, group.space, group.hero, {}, {}, group.reason};
    code_.clear(), value_of_.clear();
    if (group.hero >= 0 && graph_[group.hero].has_results()) {
      for (const int instance : group.reads) section_.reads.push_back(access_of(instance));
      note_age(group.hero);
    }
    // By value, so that the text of a kernel does not depend on the order in which its parts merged.
    std::vector<Piece> stores = group.pieces;
    for (const int instance : stored)
      stores.push_back({instance, state_.instances[instance].value, state_.instances[instance].layout});
    sort_stably(stores, {}, [&](const Piece& piece) { return state_.instances[piece.instance].value; });
    for (Piece& store : stores) store.instance = instruction(store.instance);
    for (const Piece& store : stores) {
      add({Code::store, graph_[store.place].dtype, Op::copy, {store.instance}, {store.place, store.where}});
    }
    settle_space();
    section_.code.assign(std::make_move_iterator(code_.begin()), std::make_move_iterator(code_.end()));
    return std::move(section_);
  }

 private:
  Access access_of(int instance) const { return {state_.instances[instance].value, state_.instances[instance].layout}; }

  void note_age(int value) { section_.made = std::max(section_.made, {graph_[value].made, value}); }

  int add(Instruction instruction, int value = -1) {
    value_of_.push_back(value);
    code_.push_back(std::move(instruction));
    return static_cast<int>(code_.size()) - 1;
  }

  int add_once(Code code, DType dtype, const Access& access) {
    const auto equal = std::ranges::find_if(
        code_, [&](const Instruction& other) { return other.code == code && other.access == access; });
    if (equal != code_.end()) return static_cast<int>(equal - code_.begin());
    return add({code, dtype, Op::copy, {}, access});
  }

  // The limit on a group's operations bounds this recursion.
  int instruction(int id) {
    if (state_.instances[id].same_as >= 0) return instruction(state_.instances[id].same_as);
    if (instruction_of_[id] < 0) instruction_of_[id] = translate(id);
    return instruction_of_[id];
  }

  int translate(int id) {
    const Instance& instance = state_.instances[id];
    const Value& value = graph_[instance.value];
    note_age(instance.value);
    if (!instance.computed) return add_once(Code::load, value.dtype, access_of(id));
    switch (value.kind) {
      case Kind::scalar: return add_once(Code::scalar, value.dtype, {instance.value});
      case Kind::iota: return add_once(Code::iota, value.dtype, access_of(id));
      case Kind::view: return instruction(instance.operands[0]);
      case Kind::gather:
        return add({Code::gather,
                    value.dtype,
                    Op::copy,
                    {instruction(instance.operands[1])},
                    access_of(instance.operands[0])});
      case Kind::product:
        section_.reads = {access_of(instance.operands[0]), access_of(instance.operands[1])};
        return add({Code::product, value.dtype});
      default: break;
    }
    std::vector<int> operands;
    operands.reserve(instance.operands.size());
    for (const int operand : instance.operands) operands.push_back(instruction(operand));
    const Code code = value.kind == Kind::reduce ? Code::reduce : Code::apply;
    // Groups that each computed the value may have become one since.
    for (size_t k = operands.empty() ? 0 : operands[0] + 1; k < code_.size(); ++k) {
      if (value_of_[k] == instance.value && code_[k].operands == operands) return static_cast<int>(k);
    }
    const Snippet* snippet = value.op == Op::custom ? &value.snippet() : nullptr;
    return add({code, value.dtype, value.op, std::move(operands), {}, snippet}, instance.value);
  }

  /// A group that went by rows for a reduction which in the end stayed outside is a map again.
  void settle_space() {
    const Size elements = section_.space.elements();
    const auto reads = [](const Instruction& instruction) {
      return instruction.code == Code::load || instruction.code == Code::iota;
    };
    const auto by_rows = [&](const Instruction& instruction) {
      return instruction.code == Code::reduce ||
             ((reads(instruction) || instruction.code == Code::store) && instruction.access.layout.size() != elements);
    };
    if (std::ranges::none_of(code_, by_rows)) section_.space = {elements};
    for (Instruction& instruction : code_) {
      if (reads(instruction)) instruction.access.layout = narrow(instruction.access.layout, section_.space);
    }
  }

  const Graph& graph_;
  const Groups& state_;
  std::vector<int> instruction_of_;  // by instance
  Section section_;
  std::vector<Instruction> code_;  // grows here, so that each section allocates its own once
  std::vector<int> value_of_;      // by instruction: the value that it applies or reduces, or -1
};

}  // namespace lowering

KILN_INLINE std::vector<Section> form_sections(const Graph& graph, Groups& state) {
  std::vector<bool> needed(graph.values.size());
  for (const int output : graph.outputs) needed[output] = true;
  for (const Instance& instance : state.instances) {
    if (!instance.computed && instance.same_as < 0) needed[instance.value] = true;
  }
  std::vector<std::vector<int>> stored(state.groups.size());
  for (int value = 0; value < graph.size(); ++value) {
    const int definition = state.definition[value];
    if (needed[value] && definition >= 0) stored[state.find(state.instances[definition].group)].push_back(definition);
  }

  lowering::Lowerer lowerer(graph, state);
  std::vector<Section> sections;
  for (size_t group = state.groups.size(); group-- > 0;) {
    if (state.groups[group].merged_into < 0) sections.push_back(lowerer.lower(state.groups[group], stored[group]));
  }
  sort_stably(sections, std::greater{}, &Section::stage);
  return sections;
}

}  // namespace kiln::detail
