#pragma once

#include <algorithm>
#include <optional>

#include "../base/hardware.hpp"
#include "keeping_shape.hpp"
#include "orient.hpp"
#include "passes.hpp"
#include "reduction_shape.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace reduction_shapes {

inline constexpr int64_t slight_length = 2048;
inline constexpr int cpu_slots = 512;
inline constexpr int cpu_live_words = 8;
// A core follows so many rows through memory at once. Columns that are no longer are finished a vector at a time.
inline constexpr int cpu_streams = 16;
inline constexpr int64_t staged_bytes = 16 << 10;  // of a work-group, so that many fit a compute unit

/// The largest power of two up to `wanted`, within [1, limit].
inline int power_of_two(Size wanted, Size limit) { return static_cast<int>(power_below(lesser(wanted, limit))); }

/// How long a line of this length may get before it needs another kernel.
inline int64_t allowance(Size length) {
  return length.varies() ? power_above(std::max<int64_t>(8 * hint(length), 64)) : length;
}

/// A team of `most`, a power of two, or fewer if each still has at most one element. That changes no bit: members with
/// none hold the identity, and go first in the team's tree.
inline int covering_team(Size length, Size most) {
  const int team = power_of_two(power_above(allowance(length)), hint(most));
  guard(lesser(length, team) == lesser(length, most));
  return team;
}

inline bool takes_passes(const Section& section) { return order_passes(section, false).passes.size() > 1; }

/// The whole buffers that the section goes through element by element, and in no other way.
inline std::vector<ReductionShape::Staged> stageable(const Graph& graph, const Section& section) {
  std::vector<ReductionShape::Staged> values;
  for (const Instruction& instruction : section.code) {
    if (!moves_memory(instruction) || !instruction.access.layout.is_identity(section.space.elements())) continue;
    const int id = instruction.access.value;
    const bool whole = graph[id].size == section.space.elements() && !graph[id].floating();
    const auto uses = std::ranges::count(section.code, id, [](const Instruction& other) { return other.access.value; });
    if (whole && uses == 1) values.push_back({id, instruction.code == Instruction::Code::store});
  }
  return values;
}

inline std::optional<ReductionShape> staged_rows(const Graph& graph, const Section& section, const Target& target,
                                                 int width) {
  const Size length = section.space.length;
  if (length > 32 || power_below(length) == length) return std::nullopt;
  ReductionShape shape{.width = width, .staged = stageable(graph, section)};
  if (std::ranges::none_of(shape.staged, &ReductionShape::Staged::written)) return std::nullopt;
  keep_row(shape, section, row_words(128, target));
  int64_t row_bytes = 0;
  for (const auto& staged : shape.staged)
    row_bytes += int64_t{shape.slots} * width * size_of(graph[staged.value].dtype);
  if (row_bytes == 0) return std::nullopt;
  shape.teams =
      power_of_two(std::min(target.local_bytes / 2, staged_bytes) / row_bytes, std::min(target.max_group_size, 128));
  return shape.teams >= 64 ? std::optional(shape) : std::nullopt;
}

/// So little work takes the time of its launch, whatever the kernel. So it gets one for many lengths, with no vectors.
inline ReductionShape slight_rows(const Section& section, int64_t largest, const Target& target) {
  const Space& space = section.space;
  ReductionShape shape{.team = covering_team(space.length, power_of_two(256, largest))};
  shape.teams = power_of_two(256 / shape.team, largest / shape.team);
  guard(space.outer * shape.team <= 64 * hardware::filling(target));
  if (!takes_passes(section)) return shape;
  const int words = row_words(shape.team * shape.teams, target);
  if (!space.length.varies()) {
    keep_row(shape, section, words);
  } else if (const int64_t slots = ceil_div(std::min(allowance(space.length), slight_length), shape.team);
             slots * order_passes(section, true).live_words <= words) {
    guard(space.length <= slots * shape.team);
    shape.slots = static_cast<int>(slots);
  }
  return shape;
}

/// Rows of which some arrays run along, and others from one to the next. So many teams are interleaved that a warp
/// takes a short run of both.
inline std::optional<ReductionShape> interleaved_rows(const Graph& graph, const Section& section, int64_t largest,
                                                      const Target& target) {
  const Space& space = section.space;
  Section along = section;
  int bytes = 0;  // of the narrowest element that lies across
  std::erase_if(along.code, [&](const Instruction& instruction) {
    if (!lies_across(instruction.access.layout, space)) return false;
    if (streams_elements(instruction, space)) bytes = std::min(bytes == 0 ? 8 : bytes, size_of(instruction.dtype));
    return true;
  });
  if (bytes == 0 || largest < 64) return std::nullopt;
  const Size width = gcd_of(aligned_width(graph, along, space.elements(), 4), space.length);
  if (takes_passes(section))
    return keeping_shape(section, static_cast<int>(width), power_of_two(largest, largest), true, target);
  ReductionShape shape{.width = static_cast<int>(width), .spacing = bytes == 4 ? 8 : 4};
  shape.team = power_of_two(2 * ceil_div(part_length(space), space.parts > 1 ? 64 : 16) - 1, largest / shape.spacing);
  shape.teams = std::max(shape.spacing, power_of_two(256, largest) / shape.team);
  return shape;
}

inline ReductionShape gpu_rows(const Graph& graph, const Section& section, const Target& target) {
  const Space& space = section.space;
  const int64_t largest = std::min<int64_t>(target.max_group_size, target.local_bytes / 8);
  if (space.elements() < hardware::filling(target) && space.length <= slight_length)
    return slight_rows(section, largest, target);
  const bool small = is_small(space, target);
  if (const auto interleaved = small ? std::nullopt : interleaved_rows(graph, section, largest, target))
    return *interleaved;
  ReductionShape shape{.width =
                           static_cast<int>(gcd_of(aligned_width(graph, section, space.elements(), 4), space.length))};
  if (const auto staged = small ? std::nullopt : staged_rows(graph, section, target, shape.width)) return *staged;
  const bool one_pass = !takes_passes(section);
  const bool many_groups = small || space.results() >= int64_t{4} * target.compute_units;
  // `kiln tune` times many whole rows. Few rows, or parts of them, need their large teams to fill the device.
  const int64_t most =
      many_groups && !small && space.parts == 1 ? std::min<int64_t>(largest, target.row_team) : largest;
  if (!one_pass && !small && space.elements() >= hardware::filling(target))
    return keeping_shape(section, shape.width, power_of_two(most, most), false, target);

  // Enough loads in flight for each member, unless that would leave the device empty.
  const Size vectors = ceil_div(part_length(space), shape.width);
  const Size busy = space.elements() / shape.width / hardware::filling(target);
  const Size each = clamped(busy, 1, one_pass ? 16 : shape.width == 1 ? 4 : 2);
  const bool waits = order_passes(section, false).passes[0].branches ||
                     std::ranges::count(section.code, Instruction::Code::gather, &Instruction::code) > 0;
  const bool alone = one_pass && waits && small && space.results() <= target.compute_units / 2;
  const bool few_turns = (one_pass && !alone) || vectors <= (waits ? 2048 : 8192);
  shape.team =
      power_of_two(vectors / each, std::min<int64_t>(most, many_groups && few_turns ? 256 : hardware::group_items));
  shape.teams = power_of_two((small ? 256 : 128) / shape.team, largest / shape.team);
  if (!one_pass) keep_row(shape, section, row_words(shape.team * shape.teams, target));
  return shape;
}

inline ReductionShape gpu_columns(const Graph& graph, const Section& section, const Target& target) {
  const Space& space = section.space;
  const bool large = space.elements() >= 8 * hardware::filling(target);
  ReductionShape shape;
  if (large) shape.width = static_cast<int>(gcd_of(aligned_width(graph, section, space.elements(), 4), space.inner));
  const int largest = power_of_two(target.max_group_size, target.local_bytes / 32);
  if (space.elements() >= hardware::filling(target) && space.parts == 1 && takes_passes(section))
    return keeping_shape(section, shape.width,
                         is_small(space, target) && space.length <= 512 ? std::min(largest, 256) : largest, false,
                         target);
  const Size wanted = 2 * hardware::filling(target) / (space.results() / shape.width);
  // The teams of a work-group read at least one sector of each row together.
  // They read more where that leaves a work-group for each compute unit.
  const Size spared = clamped(2 * space.results() / shape.width / target.compute_units, shape.width > 1 ? 4 : 8, 16);
  const int64_t neighbours = power_of_two(2 * (space.inner / shape.width) - 1, large ? spared : Size(8));
  // Long columns that are too few to fill the device get larger work-groups, though these share a launch with no map.
  const bool brief = is_small(space, target) && !takes_passes(section);
  const int threads = part_length(space) > (brief ? 1024 : 256)
                          ? power_of_two(greater(wanted * neighbours, 256), largest)
                          : std::min(256, largest);
  shape.team = covering_team(part_length(space), power_below(lesser(wanted, threads / neighbours)));
  shape.teams = shape.spacing = threads / shape.team;
  return shape;
}

inline ReductionShape on_cpu(const Section& section, const Target& target) {
  const Space& space = section.space;
  const Size along = space.inner > 1 ? space.inner : space.length;
  const int width = cpu_width(section, target, along);
  ReductionShape shape{.width = space.inner == 1 && along < 4 ? 1 : width};
  const bool brief = space.inner > 1 && !space.length.varies() && space.length <= cpu_streams;
  if (space.inner > 1 && !brief) {
    shape.block = along <= width ? 1 : hardware::cpu_columns / width;
  } else if (space.parts == 1 && space.length <= int64_t{cpu_slots} * shape.width) {
    const int words = order_passes(section, true).live_words;
    if (words > 0 && words <= cpu_live_words) shape.slots = cpu_slots;
  }
  return shape;
}

}  // namespace reduction_shapes

KILN_INLINE void keep_row(ReductionShape& shape, const Section& section, int words) {
  const int64_t turn = int64_t{shape.team} * (section.space.inner > 1 ? 1 : shape.width);
  const Size needed = ceil_div(section.space.length, turn), slots = slots_for(needed);
  if (section.space.parts > 1 || slots * shape.width * std::max(order_passes(section, true).live_words, 1) > words)
    return;
  shape.slots = static_cast<int>(slots);
  shape.sure_slots = shape.slots - (always_equal(slots * turn, section.space.length) ? 0 : needed <= 8 ? 1 : 4);
}

KILN_INLINE ReductionShape reduction_shape(const Graph& graph, const Section& section, const Target& target) {
  if (!target.gpu) return reduction_shapes::on_cpu(section, target);
  ReductionShape shape = section.space.inner > 1 ? reduction_shapes::gpu_columns(graph, section, target)
                                                 : reduction_shapes::gpu_rows(graph, section, target);
  shape.loads_first = shape.staged.empty() && section.space.elements() >= hardware::filling(target);
  return shape;
}

}  // namespace kiln::detail
