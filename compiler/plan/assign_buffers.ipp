#pragma once

#include <algorithm>
#include <climits>
#include <map>
#include <unordered_map>

#include "../base/lifetimes.hpp"
#include "assign_buffers.hpp"

namespace kiln::detail {

namespace memory_planning {

class Planner {
 public:
  Planner(const Graph& graph, std::vector<Launch> launches, bool sparing)
      : graph_(graph),
        sparing_(sparing),
        launches_(std::move(launches)),
        slots_(graph.buffers.size() + graph.values.size()) {
    for (size_t k = 0; k < graph.buffers.size(); ++k) {
      bytes_.push_back(graph.buffers[k].donated_bytes);
      slots_[k].buffer = static_cast<int>(k);
      slots_[k].kept = graph.buffers[k].donated_bytes == 0;
    }
    for (const int output : graph.outputs) slot(output).kept = slot(output).exact = true;
    for (size_t k = launches_.size(); k-- > 0;) {
      for (const auto& [value, base] : launches_[k].bases) slot(base).exact |= slot(value).exact;
    }
    for (now_ = 0; now_ < launches_.size(); ++now_) note_uses(launches_[now_]);
  }

  Plan run() && {
    for (now_ = 0; now_ < launches_.size(); ++now_) add_command(launches_[now_]);
    plan_.buffer_bytes.assign(bytes_.begin() + std::ssize(graph_.buffers), bytes_.end());
    for (const int output : graph_.outputs) {
      const int buffer = slot(output).buffer;
      if (buffer >= 0 && graph_[output].kind != Kind::buffer) plan_.written.emplace_back(plan_.outputs.size(), buffer);
      plan_.outputs.push_back(buffer);
    }
    for (const Command& command : plan_.commands) plan_.length += static_cast<size_t>(command.times);
    plan_.notes = graph_.notes;
    time_buffers();
    return std::move(plan_);
  }

 private:
  /// A stored value, or one of the graph's buffers with all the windows on it.
  struct Slot {
    int buffer = -1;
    bool kept = false;       // after the plan
    bool exact = false;      // it is an output, or may become one where it lies
    bool passed_on = false;  // its buffer is another's now
    bool started = false;
    size_t last_use = 0;       // the launch
    std::vector<int> writers;  // commands
  };

  Slot& slot(int id) {
    const Value& value = graph_[id];
    return slots_[value.kind == Kind::buffer || value.floating() ? value.window().buffer : graph_.buffers.size() + id];
  }

  void note_uses(const Launch& launch) {
    for (const int value : launch.reads) slot(value).last_use = now_;
    for (const int value : launch.writes) {
      slot(value).last_use = now_;
      if (const Size bytes = graph_[value].bytes(); !bytes.varies()) writes_by_size_[bytes].push_back(now_);
    }
    for (const auto& [value, base] : launch.bases) {
      if (!std::exchange(slot(value).started, true)) slot(base).last_use = now_;
    }
  }

  bool ends_now(const Slot& slot) const { return !slot.kept && !slot.passed_on && slot.last_use == now_; }

  /// An output takes a buffer of exactly its size, so that it holds no more memory than it needs.
  bool suits(int buffer, int value) {
    const Size has = bytes_[buffer], needs = graph_[value].bytes();
    return slot(value).exact || has.varies() || needs.varies() ? always_equal(has, needs) : has >= needs;
  }

  bool take_over(int value, int from) {
    Slot& donor = slot(from);
    if (slot(value).buffer >= 0 || !ends_now(donor) || !suits(donor.buffer, value)) return false;
    slot(value).buffer = donor.buffer;
    donor.passed_on = true;
    return true;
  }

  bool donated(int buffer) const { return buffer < std::ssize(graph_.buffers); }

  /// Of sizes that vary, none is known to be near another. So such a buffer serves only its own size.
  int spare_of_size(Size bytes) {
    const auto spare = varying_spare_.find(key_of(bytes));
    return spare == varying_spare_.end() ? -1 : varying_spare_.extract(spare).mapped();
  }

  /// Whether a buffer that is much larger than the value would be missed before the value is done with it.
  bool is_missed(int64_t bytes, int value) {
    if (bytes < slack_bytes / 8 || bytes < 2 * graph_[value].bytes()) return false;
    const std::vector<size_t>& writes = writes_by_size_[bytes];
    const auto next = std::ranges::lower_bound(writes, now_);
    return next != writes.end() && *next <= slot(value).last_use;
  }

  /// The next larger spare buffer, or else the next smaller one, which has not been allocated yet and so can grow.
  std::multimap<int64_t, int>::iterator spare_for(int value) {
    const int64_t bytes = graph_[value].bytes(), leeway = sparing_ ? 1 : 4;
    const auto larger = spare_.lower_bound(bytes);
    if (larger != spare_.end() && suits(larger->second, value) && !is_missed(larger->first, value) &&
        larger->first <= (donated(larger->second) ? 4 : leeway) * bytes) {
      return larger;
    }
    if (larger == spare_.begin()) return spare_.end();
    const auto smaller = std::prev(larger);
    return !donated(smaller->second) && (slot(value).exact || leeway * smaller->first >= bytes) ? smaller
                                                                                                : spare_.end();
  }

  void allocate(int value) {
    const Size bytes = graph_[value].bytes();
    int& buffer = slot(value).buffer;
    if (buffer >= 0 || bytes == 0) return;
    if (bytes.varies()) {
      buffer = spare_of_size(bytes);
    } else if (const auto spare = spare_for(value); spare != spare_.end()) {
      buffer = spare->second;
      bytes_[buffer] = greater(spare->first, bytes);
      spare_.erase(spare);
    }
    if (buffer >= 0) return;
    buffer = static_cast<int>(bytes_.size());
    bytes_.push_back(bytes);
  }

  /// How often a launch reads a value's buffer, through any window on it.
  int64_t reads_of(const Launch& launch, int value) {
    return std::ranges::count_if(launch.reads, [&](int read) { return &slot(read) == &slot(value); });
  }

  void start_from_base(Launch& launch, int value, int base) {
    if (slot(value).buffer >= 0) return;
    const auto starts_as_base = [&](const auto& pair) {
      return pair.first != value && slot(pair.first).buffer < 0 && &slot(pair.second) == &slot(base);
    };
    const bool shared = reads_of(launch, base) > 0 || std::ranges::any_of(launch.bases, starts_as_base);
    std::vector<int>& after = launch.command.after;
    if (!shared && take_over(value, base)) {
      after.insert(after.end(), slot(base).writers.begin(), slot(base).writers.end());
      return;
    }
    allocate(value);
    const auto buffer = [&](int of) {
      return PlanArgument{.kind = PlanArgument::Kind::buffer, .index = slot(of).buffer};
    };
    after.push_back(static_cast<int>(plan_.commands.size()));
    plan_.commands.push_back({.arguments = {buffer(base), buffer(value)},
                              .bytes = graph_[value].bytes(),
                              .reason = "the array that is changed is still needed",
                              .after = slot(base).writers});
  }

  void release(int value) {
    Slot& ended = slot(value);
    if (!ends_now(ended) || ended.buffer < 0) return;
    const Size bytes = bytes_[ended.buffer];
    (bytes.varies() ? varying_spare_ : spare_).emplace(key_of(bytes), ended.buffer);
    ended.passed_on = true;
  }

  void add_command(Launch& launch) {
    for (const auto& [value, base] : launch.bases) start_from_base(launch, value, base);
    for (const auto& [value, read] : launch.in_place) {
      if (reads_of(launch, read) == 1) take_over(value, read);
    }
    for (const int value : launch.writes) allocate(value);

    if (launch.source || !launch.command.arguments.empty()) add_kernel(launch);

    for (const int value : launch.reads) release(value);
    for (const int value : launch.writes) release(value);
    for (const auto& [value, base] : launch.bases) release(base);
  }

  /// It is only a hint, and so needs no guard.
  InputRange weights_of(const Launch& launch) const {
    InputRange largest;
    for (const int id : launch.reads) {
      const Value& value = graph_[id];
      if (value.kind != Kind::buffer) continue;
      const Size bytes = value.bytes();
      if (hint(bytes) <= hint(largest.bytes) || hint(bytes) > hint(launch.command.bytes)) continue;
      const int window = value.floating() ? static_cast<int>(value.number) : -1;
      largest = {value.window().buffer, window, size_of(value.dtype), bytes};
    }
    return largest;
  }

  void add_kernel(Launch& launch) {
    Command& command = launch.command;
    for (PlanArgument& argument : command.arguments) {
      if (argument.kind == PlanArgument::Kind::buffer && argument.index >= 0)
        argument.index = slot(argument.index).buffer;
    }
    const int number = static_cast<int>(plan_.commands.size());
    for (int& earlier : command.after) earlier += earlier < 0 ? number : 0;
    for (const int value : launch.reads)
      command.after.insert(command.after.end(), slot(value).writers.begin(), slot(value).writers.end());
    std::ranges::sort(command.after);
    command.after.erase(std::unique(command.after.begin(), command.after.end()), command.after.end());
    for (const int value : launch.writes) {
      std::vector<int>& writers = slot(value).writers;
      if (writers.empty() || writers.back() != number) writers.push_back(number);
    }

    command.weights = weights_of(launch);
    if (launch.source) command.kernel = kernel_of(*launch.source);
    plan_.commands.push_back(std::move(command));
  }

  /// Sources that were written apart, as for two sizes, may still be equal.
  int kernel_of(const KernelSource& source) {
    const auto [known, first_use] = by_address_.try_emplace(&source);
    if (!first_use) return known->second;
    std::string key = source.text;
    for (const std::string& helper : source.helpers) key += helper;
    const auto [entry, fresh] = by_text_.try_emplace(std::move(key), static_cast<int>(plan_.sources.size()));
    if (fresh) plan_.sources.push_back(source);
    return known->second = entry->second;
  }

  /// Outputs are taken at the start, and so are the rest unless waiting saves enough to pay the host for it.
  void time_buffers() {
    std::vector<Lifetime> lifetimes(bytes_.size());
    for (int k = 0; k < std::ssize(plan_.commands); ++k) {
      for (const PlanArgument& argument : plan_.commands[k].arguments) {
        if (argument.kind == PlanArgument::Kind::buffer && argument.index >= 0) lifetimes[argument.index].touch(k);
      }
    }
    int64_t total = 0;
    for (size_t k = graph_.buffers.size(); k < bytes_.size(); ++k) lifetimes[k].bytes = rough_bytes(bytes_[k]);
    for (const int output : plan_.outputs) {
      if (output >= 0) lifetimes[output] = {};
    }
    for (const Lifetime& lifetime : lifetimes) total += lifetime.bytes;
    const int64_t peak = peak_of(lifetimes);
    const bool worth_it = total - peak > (sparing_ ? 0 : std::max<int64_t>(peak / 4, 1 << 20));
    for (int k = 0; k < std::ssize(plan_.buffer_bytes); ++k) {
      const Lifetime& lifetime = lifetimes[graph_.buffers.size() + k];
      const bool timed = worth_it && lifetime.first <= lifetime.last;
      (timed ? plan_.commands[lifetime.first].taken : plan_.at_start).push_back(k);
      if (timed) plan_.commands[lifetime.last].released.push_back(k);
    }
  }

  const Graph& graph_;
  bool sparing_;
  std::vector<Launch> launches_;
  std::vector<Slot> slots_;
  std::vector<Size> bytes_;                                  // by buffer
  std::multimap<int64_t, int> spare_, varying_spare_;        // buffers, by the keys of their sizes
  std::map<int64_t, std::vector<size_t>> writes_by_size_;    // launches, in order
  std::unordered_map<const KernelSource*, int> by_address_;  // kernels
  std::unordered_map<std::string, int> by_text_;
  size_t now_ = 0;
  Plan plan_;
};

}  // namespace memory_planning

KILN_INLINE Plan assign_buffers(const Graph& graph, std::vector<Launch> launches, bool sparing) {
  return memory_planning::Planner(graph, std::move(launches), sparing).run();
}

}  // namespace kiln::detail
