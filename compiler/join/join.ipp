#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "../base/cost.hpp"
#include "../base/hardware.hpp"
#include "../base/sort_stably.hpp"
#include "../form/render.hpp"
#include "join.hpp"
#include "joined_kernel.hpp"

namespace kiln::detail {

namespace joining {

using Takes = PlanArgument::Kind;

// On a GPU, fewer are joined only if they are a whole plan, and each takes at most such a part of a launch's time. The
// host is then the limit, and it would be quicker with the many launches of the unfused program, which are joined.
inline constexpr size_t least_phases = 4;
inline constexpr int slight_part = 2;

// All bodies have the work-group, the registers and the local memory of the greediest. These leave room for three
// work-groups in a compute unit, so that some get ready while others work.
inline constexpr int most_items = 256;
inline constexpr int64_t most_local_bytes = 68 << 10;

// Of one phase. On an H200, decoders and a conjugate gradient were quickest with 3 or 4.
inline constexpr int tickets_a_unit = 4;

// Products of few rows by weights wait for memory, so a compute unit should hold this many of their work-groups, and
// get no more tickets. The driver would give them the registers for two. They need few sums, and so do not spill.
inline constexpr int streams_a_unit = 3, thin_operations_a_byte = 8;
inline constexpr int streaming_registers =
    hardware::unit_registers / (streams_a_unit * most_items) / hardware::register_granule * hardware::register_granule;

// These keep the compile short.
inline constexpr size_t most_bodies = 32, most_cpu_bodies = 16, most_text = 256 << 10;

// A small command takes at most as long as so many launches. Within a family it may grow to twice that.
inline constexpr int small_launches = 3, most_growth = 2;

// A desktop's driver resets a GPU that is busy for 2 s. No launch is planned for more than 0.2 s at 0.5 GHz, even if
// the estimates are 4 times too low.
static_assert(hardware::launch_cost(Target{}).cycles * small_launches * most_growth * PhaseTable::most_phases * 4 <
              100'000'000);

/// Of a command by itself, on a CPU with one core. Where its operations are not known, only its bytes count.
inline int64_t time_of(const Command& command, std::span<const int64_t> sizes, const Target& target) {
  return cost({.bytes = value_of(command.bytes, sizes),
               .cached = !target.gpu,
               .operations = value_of(command.operations, sizes),
               .groups = target.gpu ? value_of(command.groups, sizes) : 1},
              target);
}

inline int64_t small_time(const Target& target) {
  return cost({.launches = target.gpu ? small_launches : hardware::launches_on_one_core}, target);
}

inline bool is_buffer(const PlanArgument& argument) {
  return argument.kind == Takes::buffer || argument.kind == Takes::reports;
}

/// The words of a command's row, from PhaseTable::groups on.
inline std::vector<PlanArgument> fields_of(const Command& command) {
  const InputRange& weights = command.weights;
  std::vector<PlanArgument> fields{
      {.value = command.groups},
      {.kind = weights.buffer < 0 ? Takes::constant : Takes::buffer, .index = weights.buffer},
      {.kind = weights.window < 0 ? Takes::constant : Takes::offset, .index = weights.window},
      {.value = weights.element_bytes},
      {.value = weights.bytes}};
  fields.insert(fields.end(), command.arguments.begin(), command.arguments.end());
  return fields;
}

/// The arguments of one launch: all that differs from run to run, each once.
class Passed {
 public:
  /// A CPU's driver takes longer over each argument, so there few are spare.
  explicit Passed(const Target& target) : least_room_(target.gpu ? 16 : 4) {}

  /// The word of the table for a field. The numbers follow the buffers, from argument `first_number` on.
  uint64_t word_for(const PlanArgument& field, size_t first_number) {
    if (field.kind == Takes::constant && !field.value.varies()) return static_cast<uint64_t>(field.value.word());
    std::vector<PlanArgument>& list = is_buffer(field) ? buffers : numbers;
    const auto same = [&](const PlanArgument& other) {
      return other.index == field.index && other.kind == field.kind && other.value.word() == field.value.word() &&
             other.bits == field.bits;
    };
    const auto place = static_cast<size_t>(std::ranges::find_if(list, same) - list.begin());
    if (place == list.size()) list.emplace_back(field).size = sizeof(uint64_t);
    return PhaseTable::reference(place + (is_buffer(field) ? 0 : first_number));
  }

  /// Rounded, so that plans of other lengths have the same kernel. The table is the one more.
  JoinedArguments room() const {
    return {std::bit_ceil(std::max<size_t>(buffers.size() + 1, least_room_)) - 1,
            std::bit_ceil(std::max<size_t>(numbers.size(), least_room_))};
  }

  std::vector<PlanArgument> buffers, numbers;

 private:
  size_t least_room_;
};

/// The buffers of phases that run side by side.
class Stage {
 public:
  /// Adds a phase. If it must wait for those so far, it starts a new stage, and the answer is true.
  bool add(const Command& command, const KernelForm& body) {
    bool waits = false;
    const size_t earlier = uses_.size();
    for (size_t k = 0; k < command.arguments.size(); ++k) {
      if (!is_buffer(command.arguments[k])) continue;
      const int buffer = command.arguments[k].index;  // the reports have -1
      const bool writes = body.parameters[k].use != Parameter::Use::read;
      for (size_t use = 0; use < earlier; ++use) waits |= uses_[use].first == buffer && (writes || uses_[use].second);
      uses_.emplace_back(buffer, writes);
    }
    if (waits) uses_.erase(uses_.begin(), uses_.begin() + static_cast<ptrdiff_t>(earlier));
    return waits;
  }

 private:
  std::vector<std::pair<int, int>> uses_;  // a buffer, and whether it is written
};

class Joiner {
 public:
  Joiner(const Plan& plan, std::span<const KernelSource> sources, std::span<const int64_t> sizes, const Target& target)
      : plan_(plan), sources_(sources), sizes_(sizes), target_(target), body_of_(sources.size(), -1) {}

  JoinedPlan run() && {
    choose_bodies();
    std::vector<Join> joins = cut();
    if (!pays(joins)) return {};
    streams_ = target_.wgmma && streams_weights(joins);
    drop_unused_bodies(joins);
    for (Join& join : joins) fill(join);
    if (!target_.gpu) return {serial_kernel(bodies_, room_), std::move(joins)};
    return {joined_kernel(bodies_, room_, streams_ ? streaming_registers : 0, target_), std::move(joins)};
  }

 private:
  bool is_small(const Command& command) const {
    return command.kernel >= 0 && value_of(command.operations, sizes_) > 0 &&
           time_of(command, sizes_, target_) <= small_time(target_);
  }

  bool is_phase(const Command& command) const { return is_small(command) && body_of_[command.kernel] >= 0; }

  /// Only NVIDIA's warps may leave before a barrier.
  bool suits(int group_size) const {
    if (!target_.gpu) return group_size == 1;
    if (target_.ptx > 0) return group_size <= most_items && group_size % hardware::warp == 0;
    return group_size <= most_items && (bodies_.empty() || group_size == bodies_[0]->source.group_size);
  }

  /// The kernels that most small commands have.
  void choose_bodies() {
    std::vector<int> uses(sources_.size()), kernels;
    for (const Command& command : plan_.commands) {
      if (is_small(command) && uses[command.kernel]++ == 0) kernels.push_back(command.kernel);
    }
    sort_stably(kernels, {}, [&](int kernel) { return -uses[kernel]; });
    const int64_t local_bytes = std::min(most_local_bytes, target_.local_bytes - 1024);
    size_t text = 0;
    for (const int kernel : kernels) {
      const KernelSource& source = sources_[kernel];
      if (bodies_.size() == (target_.gpu ? most_bodies : most_cpu_bodies) || text + source.text.size() > most_text ||
          !suits(source.group_size))
        continue;
      const KernelForm* body = source.form.get();
      if (body == nullptr || body->bound_to_launch) continue;
      if (local_bytes_of(*body) + 8 * std::ssize(body->parameters) > local_bytes) continue;
      text += source.text.size();
      body_of_[kernel] = static_cast<int>(bodies_.size());
      bodies_.push_back(body);
    }
  }

  /// Where the longest join from `first` ends.
  size_t reach(size_t first, JoinedArguments& room) const {
    const size_t most_each = std::bit_floor(static_cast<size_t>(target_.argument_bytes)) / 16;
    Passed passed(target_);
    bool released = false;
    size_t end = first;
    for (; end < plan_.commands.size() && end - first < PhaseTable::most_phases; ++end) {
      const Command& command = plan_.commands[end];
      if (!is_phase(command) || (released && !command.taken.empty())) break;  // it might take the same memory
      for (const PlanArgument& field : fields_of(command)) passed.word_for(field, 0);
      const size_t most_numbers = target_.gpu ? most_each : most_each / 2;  // a CPU's launch names its box too
      if (passed.room().buffers > most_each || passed.room().numbers > most_numbers) break;
      room = passed.room();
      released |= !command.released.empty();
    }
    return end;
  }

  bool is_slight_plan(size_t phases) const {
    const auto slight = [&](const Command& command) {
      return slight_part * time_of(command, sizes_, target_) <= hardware::launch_cost(target_).cycles;
    };
    return phases > 1 && phases == plan_.commands.size() && std::ranges::all_of(plan_.commands, slight);
  }

  std::vector<Join> cut() {
    std::vector<Join> joins;
    for (size_t first = 0; first < plan_.commands.size();) {
      JoinedArguments room;
      const size_t end = std::max(reach(first, room), first + 1);
      if (end - first >= (target_.gpu ? least_phases : 2) || is_slight_plan(end - first)) {
        joins.emplace_back().first = first;
        joins.back().end = end;
        room_ = {std::max(room_.buffers, room.buffers), std::max(room_.numbers, room.numbers)};
      }
      first = end;
    }
    return joins;
  }

  /// Among long kernels the host gets ahead anyway. So the launches that are saved must be a fifth of the whole time.
  bool pays(const std::vector<Join>& joins) const {
    const auto launch = static_cast<double>(cost({.launches = 1}, target_));
    double saved = 0, whole = 0;
    const auto times = [](const Command& command) { return static_cast<double>(command.times); };
    for (const Join& join : joins)
      saved += static_cast<double>(join.end - join.first - 1) * launch * times(plan_.commands[join.first]);
    for (const Command& command : plan_.commands)
      whole += std::max(static_cast<double>(time_of(command, sizes_, target_)), launch) * times(command);
    return 5 * saved >= whole;
  }

  /// Whether there are products, all of them thin, and most of what they move is weights.
  bool streams_weights(const std::vector<Join>& joins) const {
    int64_t weights = 0, all = 0;
    for (const Join& join : joins) {
      for (const Command& command : std::span(plan_.commands).subspan(join.first, join.end - join.first)) {
        const std::string_view kind = sources_[command.kernel].kind;
        if (kind != "matmul" && kind != "convolution") continue;
        const int64_t bytes = value_of(command.bytes, sizes_);
        if (value_of(command.operations, sizes_) > thin_operations_a_byte * bytes) return false;
        weights += value_of(command.weights.bytes, sizes_), all += bytes;
      }
    }
    return 2 * weights > all;
  }

  /// The rest go in the order of their texts, so that plans with the same kernels have the same joined one.
  void drop_unused_bodies(const std::vector<Join>& joins) {
    std::vector<int> kernels;
    for (const Join& join : joins) {
      for (size_t k = join.first; k < join.end; ++k) {
        if (std::ranges::count(kernels, plan_.commands[k].kernel) == 0) kernels.push_back(plan_.commands[k].kernel);
      }
    }
    sort_stably(kernels, {}, [&](int kernel) { return std::string_view(sources_[kernel].text); });
    std::vector<const KernelForm*> used;
    for (const int kernel : kernels)
      used.push_back(bodies_[std::exchange(body_of_[kernel], static_cast<int>(used.size()))]);
    bodies_ = std::move(used);
  }

  /// A ticket costs more than a work-group's start, so each takes an equal share of many work-groups. If those may
  /// become more, there is at least a ticket for each compute unit.
  int64_t tickets_for(const Command& command) const {
    const int64_t groups = std::max<int64_t>(value_of(command.groups, sizes_), 1), units = target_.compute_units;
    const int64_t most = (streams_ ? streams_a_unit : tickets_a_unit) * units;
    return command.groups.varies() ? std::clamp(groups, units, most) : ceil_div(groups, ceil_div(groups, most));
  }

  void fill(Join& join) const {
    const size_t pitch = row_pitch(bodies_);
    join.table.resize(PhaseTable::rows + (join.end - join.first) * pitch);
    Passed passed(target_);
    Stage stage;
    int64_t awaited = 0;
    for (size_t phase = 0; phase < join.end - join.first; ++phase) {
      const Command& command = plan_.commands[join.first + phase];
      const int body = body_of_[command.kernel];
      if (stage.add(command, *bodies_[body])) awaited = join.tickets;
      const int64_t tickets = tickets_for(command);
      join.table[PhaseTable::spans + phase] = static_cast<uint64_t>(join.tickets + (tickets << 32));
      join.tickets += tickets;
      join.bytes += value_of(command.bytes, sizes_);
      if (command.bytes.varies() || command.operations.varies())
        join.growing.push_back(static_cast<int>(join.first + phase));

      uint64_t* word = &join.table[PhaseTable::rows + phase * pitch];
      *word++ = static_cast<uint64_t>(body);
      *word++ = static_cast<uint64_t>(awaited);
      for (const PlanArgument& field : fields_of(command)) *word++ = passed.word_for(field, room_.buffers);
    }
    join.arguments = std::move(passed.buffers);
    join.arguments.resize(room_.buffers, {.kind = Takes::buffer});
    join.arguments.insert(join.arguments.end(), passed.numbers.begin(), passed.numbers.end());
    join.arguments.resize(room_.buffers + room_.numbers);
  }

  const Plan& plan_;
  std::span<const KernelSource> sources_;
  std::span<const int64_t> sizes_;
  const Target& target_;
  std::vector<const KernelForm*> bodies_;
  std::vector<int> body_of_;  // by kernel, or -1
  JoinedArguments room_;
  bool streams_ = false;
};

}  // namespace joining

KILN_INLINE bool may_join(const Plan& plan, const Target& target) { return target.joins && plan.commands.size() > 1; }

KILN_INLINE JoinedPlan join_launches(const Plan& plan, std::span<const KernelSource> sources,
                                     std::span<const int64_t> sizes, const Target& target) {
  return joining::Joiner(plan, sources, sizes, target).run();
}

KILN_INLINE bool is_still_small(const Join& join, const Plan& plan, std::span<const int64_t> sizes,
                                const Target& target) {
  const int64_t most = joining::most_growth * joining::small_time(target);
  return std::ranges::all_of(
      join.growing, [&](int command) { return joining::time_of(plan.commands[command], sizes, target) <= most; });
}

}  // namespace kiln::detail
