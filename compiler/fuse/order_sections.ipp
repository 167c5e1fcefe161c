#pragma once

#include <algorithm>
#include <map>
#include <numeric>

#include "../base/lifetimes.hpp"
#include "../base/sort_stably.hpp"
#include "order_sections.hpp"

namespace kiln::detail {

namespace sequencing {

/// The numbers below `count`, by `key`.
template <class Key>
std::vector<int> sorted_by(size_t count, Key key) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  sort_stably(order, {}, key);
  return order;
}

class Sequencer {
 public:
  Sequencer(const Graph& graph, const std::vector<Section>& sections)
      : graph_(graph), sections_(sections), effects_(sections.size()), writers_(graph.values.size()) {
    std::vector<std::vector<int>> results(graph.values.size());
    for (int id = 0; id < graph.size(); ++id) {
      if (graph[id].kind == Kind::result) results[graph[id].inputs[0]].push_back(id);
    }
    for (int k = 0; k < std::ssize(sections); ++k) {
      if (sections[k].hero >= 0) effects_[k].writes = results[sections[k].hero];
      note_accesses(sections[k], effects_[k]);
      for (const int value : effects_[k].writes) writers_[value].push_back(k);
    }
  }

  /// Of all that is stored and whose size varies.
  Size varying_bytes() const {
    std::map<int64_t, std::pair<Size, int64_t>> counts;  // so that like layers make one formula
    for (int id = 0; id < graph_.size(); ++id) {
      const Size bytes = graph_[id].bytes();
      if (bytes.varies() && !writers_[id].empty()) ++counts.try_emplace(bytes.word(), bytes, 0).first->second.second;
    }
    Size total = 0;
    for (const auto& [word, like] : counts) total += like.first * like.second;
    return total;
  }

  /// With the sections in these stages.
  int64_t peak(const std::vector<int>& stages) const {
    std::vector<Lifetime> lifetimes(graph_.values.size());
    for (size_t k = 0; k < effects_.size(); ++k) {
      for (const int value : effects_[k].writes) lifetimes[value].bytes = bytes_of(value);
      for (const int value : effects_[k].writes) lifetimes[value].touch(-stages[k]);
      for (const int value : effects_[k].reads) lifetimes[value].touch(-stages[k]);
    }
    for (const int output : graph_.outputs) lifetimes[output].keep();
    return peak_of(lifetimes);
  }

  /// New stages: the program's order is cut into batches, within which the old stages hold.
  std::vector<int> stages_in_batches(int64_t batch_bytes) const {
    std::vector<std::pair<int, int>> places(sections_.size());
    int batch = 0;
    int64_t written = 0;
    for (const int k : in_program_order()) {
      written += effects_[k].bytes;
      if (written > batch_bytes) ++batch, written = effects_[k].bytes;
      places[k] = {-batch, sections_[k].stage};
    }
    std::vector<int> stages(sections_.size());
    int previous = -1;
    for (const int k : sorted_by(places.size(), [&](int section) { return places[section]; })) {
      if (previous >= 0) stages[k] = stages[previous] + (places[k] != places[previous] ? 1 : 0);
      previous = k;
    }
    return stages;
  }

 private:
  struct Effects {
    std::vector<int> reads, writes;  // values
    int64_t bytes = 0;               // written
  };

  int64_t bytes_of(int value) const { return rough_bytes(graph_[value].bytes()); }

  void note_accesses(const Section& section, Effects& effects) const {
    using Code = Instruction::Code;
    for (const int result : effects.writes) effects.bytes += bytes_of(result);
    for (const Access& access : section.reads) effects.reads.push_back(access.value);
    for (const Instruction& instruction : section.code) {
      if (instruction.code == Code::load || instruction.code == Code::gather)
        effects.reads.push_back(instruction.access.value);
      if (instruction.code != Code::store) continue;
      const Value& value = graph_[instruction.access.value];
      effects.writes.push_back(instruction.access.value);
      effects.bytes += rough_bytes(instruction.access.layout.size() * size_of(value.dtype));
      if (value.has_base()) effects.reads.push_back(value.inputs[0]);
    }
  }

  /// When the program made the last of each section's values. But the first piece of a place takes the memory of all,
  /// so pieces wait for the place itself, unless between them they free more than that. Over a base they always wait,
  /// for its other readers.
  std::vector<Moment> moments() const {
    std::vector<Moment> moments(sections_.size());
    std::ranges::transform(sections_, moments.begin(), &Section::made);
    std::vector<int> last_reader(graph_.values.size(), -1);
    for (const int k : sorted_by(moments.size(), [&](int section) { return moments[section]; })) {
      for (const int value : effects_[k].reads) last_reader[value] = k;
    }
    std::vector<int64_t> freed(sections_.size());
    for (int id = 0; id < graph_.size(); ++id) {
      if (last_reader[id] >= 0 && !writers_[id].empty()) freed[last_reader[id]] += bytes_of(id);
    }
    for (int id = 0; id < graph_.size(); ++id) {
      int64_t by_pieces = 0;
      for (const int k : writers_[id]) by_pieces += freed[k];
      if (graph_[id].kind != Kind::place) continue;
      if (by_pieces > bytes_of(id) && !graph_[id].placement().has_base) continue;
      for (const int k : writers_[id]) {
        if (effects_[k].writes.size() == 1) moments[k] = {graph_[id].made, id};
      }
    }
    return moments;
  }

  /// Each section comes at its moment, or sooner if another needs it.
  std::vector<int> in_program_order() const {
    const std::vector<Moment> all = moments();
    const auto when = [&](int k) { return all[k]; };
    std::vector<int> order, stack = sorted_by(sections_.size(), when);
    std::ranges::reverse(stack);
    std::vector<bool> opened(sections_.size()), done(sections_.size()), ready(graph_.values.size());
    while (!stack.empty()) {
      const int k = stack.back();
      if (opened[k]) {
        stack.pop_back();
        if (!done[k]) order.push_back(k);
        done[k] = true;
        continue;
      }
      opened[k] = true;
      const auto first = std::ssize(stack);
      for (const int value : effects_[k].reads) {
        if (ready[value]) continue;
        const size_t waiting = stack.size();
        std::ranges::copy_if(writers_[value], std::back_inserter(stack), [&](int writer) { return !done[writer]; });
        ready[value] = stack.size() == waiting;
      }
      std::ranges::sort(stack.begin() + first, stack.end(), std::greater{}, when);
    }
    return order;
  }

  const Graph& graph_;
  const std::vector<Section>& sections_;
  std::vector<Effects> effects_;           // by section
  std::vector<std::vector<int>> writers_;  // by value
};

/// With each value stored, in this order.
inline int64_t stored_peak(const Graph& graph, const std::vector<int>& order) {
  std::vector<Lifetime> lifetimes(graph.values.size());
  std::vector<int> holder(graph.values.size());  // of each value's memory
  int time = 0;
  for (const int id : order) {
    const Value& value = graph[id];
    holder[id] = value.kind == Kind::view ? holder[value.inputs[0]] : id;
    if (!value.inputs.empty()) lifetimes[id].bytes = hint(value.bytes());
    lifetimes[holder[id]].touch(++time);
    for (const int input : value.inputs) lifetimes[holder[input]].touch(time);
  }
  for (const int output : graph.outputs) lifetimes[output].touch(time);
  return peak_of(lifetimes);
}

}  // namespace sequencing

KILN_INLINE int64_t eager_peak(const Graph& graph) {
  std::vector<uint64_t> made(graph.values.size());  // side by side, since values are large
  std::ranges::transform(graph.values, made.begin(), &Value::made);
  return sequencing::stored_peak(graph, sequencing::sorted_by(made.size(), [&](int value) { return made[value]; }));
}

KILN_INLINE int64_t postponed_peak(const Graph& graph) {
  std::vector<int> order(graph.values.size());
  std::iota(order.begin(), order.end(), 0);
  return sequencing::stored_peak(graph, order);
}

KILN_INLINE Ordering order_sections(const Graph& graph, std::vector<Section>& sections, MemoryBudget budget) {
  const sequencing::Sequencer sequencer(graph, sections);
  // Values that are each too small for rough_bytes() to watch may add up.
  const Size varying = sequencer.varying_bytes();
  guard(varying / 4 <= std::max(hint(varying), budget.peak));
  std::vector<int> stages(sections.size());
  std::ranges::transform(sections, stages.begin(), &Section::stage);
  const int64_t before = sequencer.peak(stages);
  if (before <= budget.peak) return {before, false};
  stages = sequencer.stages_in_batches(budget.batch);
  const int64_t after = sequencer.peak(stages);
  if (after >= before) return {before, false};
  for (size_t k = 0; k < sections.size(); ++k) sections[k].stage = stages[k];
  sort_stably(sections, std::greater{}, &Section::stage);
  return {after, true};
}

}  // namespace kiln::detail
