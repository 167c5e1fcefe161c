#pragma once

#include <algorithm>
#include <climits>
#include <map>
#include <unordered_map>

#include "buffers.hpp"

namespace kiln::detail {

namespace memory_planning {

class Planner {
 public:
  Planner(const Graph& graph, std::vector<Launch> launches)
      : graph_(graph), launches_(std::move(launches)), slots_(graph.buffers.size() + graph.values.size()) {
    for (size_t k = 0; k < graph.buffers.size(); ++k) {
      bytes_.push_back(graph.buffers[k].donated_bytes);
      slots_[k].buffer = static_cast<int>(k);
      slots_[k].kept = graph.buffers[k].donated_bytes == 0;
    }
    for (const int output : graph.outputs) slot(output).kept = true;
    for (now_ = 0; now_ < launches_.size(); ++now_) note_uses(launches_[now_]);
  }

  Plan run() && {
    for (now_ = 0; now_ < launches_.size(); ++now_) add_step(launches_[now_]);
    plan_.buffer_bytes.assign(bytes_.begin() + std::ssize(graph_.buffers), bytes_.end());
    for (const int output : graph_.outputs) plan_.outputs.push_back(slot(output).buffer);
    plan_.notes = graph_.notes;
    return std::move(plan_);
  }

 private:
  /// A stored value, or one of the graph's buffers with all the windows on it.
  struct Slot {
    int buffer = -1;
    bool kept = false;       // after the plan
    bool passed_on = false;  // its buffer is another's now
    bool started = false;
    size_t last_use = 0;       // the launch
    std::vector<int> writers;  // steps
  };

  Slot& slot(int id) {
    const Value& value = graph_[id];
    return slots_[value.kind == Kind::buffer ? value.window().buffer : graph_.buffers.size() + id];
  }

  void note_uses(const Launch& launch) {
    for (const int value : launch.reads) slot(value).last_use = now_;
    for (const int value : launch.writes) slot(value).last_use = now_;
    for (const auto& [value, base] : launch.bases) {
      if (!std::exchange(slot(value).started, true)) slot(base).last_use = now_;
    }
  }

  bool ends_now(const Slot& slot) const { return !slot.kept && !slot.passed_on && slot.last_use == now_; }

  /// An output takes a buffer of exactly its size, so that it holds no more memory than it needs.
  bool suits(int buffer, int value) {
    return slot(value).kept ? bytes_[buffer] == graph_[value].bytes() : bytes_[buffer] >= graph_[value].bytes();
  }

  bool take_over(int value, int from) {
    Slot& donor = slot(from);
    if (slot(value).buffer >= 0 || !ends_now(donor) || !suits(donor.buffer, value)) return false;
    slot(value).buffer = donor.buffer;
    donor.passed_on = true;
    return true;
  }

  void allocate(int value) {
    const int64_t bytes = graph_[value].bytes();
    if (slot(value).buffer >= 0 || bytes == 0) return;
    const auto spare = spare_.lower_bound(bytes);
    if (spare != spare_.end() && spare->first <= 4 * bytes && suits(spare->second, value)) {
      slot(value).buffer = spare->second;
      spare_.erase(spare);
    } else {
      slot(value).buffer = static_cast<int>(bytes_.size());
      bytes_.push_back(bytes);
    }
  }

  /// How often a launch reads a value's buffer, through any window on it.
  int64_t reads_of(const Launch& launch, int value) {
    return std::ranges::count_if(launch.reads, [&](int read) { return &slot(read) == &slot(value); });
  }

  void start_from_base(Launch& launch, int value, int base) {
    if (slot(value).buffer >= 0) return;
    const auto starts_as_base = [&](const auto& pair) {
      return pair.first != value && &slot(pair.second) == &slot(base);
    };
    const bool shared = reads_of(launch, base) > 0 || std::ranges::any_of(launch.bases, starts_as_base);
    std::vector<int>& after = launch.step.after;
    if (!shared && take_over(value, base)) {
      after.insert(after.end(), slot(base).writers.begin(), slot(base).writers.end());
      return;
    }
    allocate(value);
    const auto buffer = [&](int of) {
      return PlanArgument{.kind = PlanArgument::Kind::buffer, .index = slot(of).buffer};
    };
    after.push_back(static_cast<int>(plan_.steps.size()));
    plan_.steps.push_back({.arguments = {buffer(base), buffer(value)},
                           .bytes = graph_[value].bytes(),
                           .reason = "the array that is changed is still needed",
                           .after = slot(base).writers});
  }

  void release(int value) {
    Slot& ended = slot(value);
    if (!ends_now(ended) || ended.buffer < 0) return;
    spare_.emplace(bytes_[ended.buffer], ended.buffer);
    ended.passed_on = true;
  }

  void add_step(Launch& launch) {
    for (const auto& [value, base] : launch.bases) start_from_base(launch, value, base);
    for (const auto& [value, read] : launch.in_place) {
      if (reads_of(launch, read) == 1) take_over(value, read);
    }
    for (const int value : launch.writes) allocate(value);

    if (!launch.source.text.empty()) add_kernel(launch);

    for (const int value : launch.reads) release(value);
    for (const int value : launch.writes) release(value);
    for (const auto& [value, base] : launch.bases) release(base);
  }

  void add_kernel(Launch& launch) {
    Step& step = launch.step;
    for (PlanArgument& argument : step.arguments) {
      if (argument.kind == PlanArgument::Kind::buffer) argument.index = slot(argument.index).buffer;
    }
    for (const int value : launch.reads)
      step.after.insert(step.after.end(), slot(value).writers.begin(), slot(value).writers.end());
    std::ranges::sort(step.after);
    step.after.erase(std::unique(step.after.begin(), step.after.end()), step.after.end());
    const int number = static_cast<int>(plan_.steps.size());
    for (const int value : launch.writes) {
      std::vector<int>& writers = slot(value).writers;
      if (writers.empty() || writers.back() != number) writers.push_back(number);
    }

    std::string key = launch.source.text;
    for (const std::string& helper : launch.source.helpers) key += helper;
    const auto [entry, fresh] = kernel_of_.try_emplace(std::move(key), static_cast<int>(plan_.sources.size()));
    if (fresh) plan_.sources.push_back(std::move(launch.source));
    step.kernel = entry->second;
    plan_.steps.push_back(std::move(step));
  }

  const Graph& graph_;
  std::vector<Launch> launches_;
  std::vector<Slot> slots_;
  std::vector<int64_t> bytes_;         // by buffer
  std::multimap<int64_t, int> spare_;  // buffers, by size
  std::unordered_map<std::string, int> kernel_of_;
  size_t now_ = 0;
  Plan plan_;
};

}  // namespace memory_planning

KILN_INLINE Plan assign_buffers(const Graph& graph, std::vector<Launch> launches) {
  return memory_planning::Planner(graph, std::move(launches)).run();
}

}  // namespace kiln::detail
