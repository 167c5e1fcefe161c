#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "../base/hardware.hpp"
#include "passes.hpp"
#include "reduction_shape.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace reduction_shapes {

inline constexpr int cpu_slots = 512;
inline constexpr int cpu_live_words = 8;
inline constexpr int64_t staged_bytes = 16 << 10;  // of a work-group, so that many fit a compute unit

/// The largest power of two up to `wanted`, within [1, limit].
inline int power_of_two(int64_t wanted, int64_t limit) {
  return static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, limit))));
}

inline int64_t filling_items(const Target& target) { return int64_t{hardware::filling_items} * target.compute_units; }

/// The 32-bit registers in which each member of a work-group may keep its part of a row.
inline int row_words(int group_size, const Target& target) {
  return target.ptx > 0 ? std::min(hardware::unit_registers / group_size, 128) - 12
                        : hardware::portable_spare_registers;
}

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
  const int64_t length = section.space.length;
  if (length > 32 || std::has_single_bit(static_cast<uint64_t>(length))) return std::nullopt;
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

inline ReductionShape gpu_rows(const Graph& graph, const Section& section, const Target& target) {
  const Space& space = section.space;
  ReductionShape shape{.width = aligned_width(graph, section, space.elements(), 4)};
  while (space.length % shape.width != 0) shape.width /= 2;
  const bool small = is_small(space, target);
  if (const auto staged = small ? std::nullopt : staged_rows(graph, section, target, shape.width)) return *staged;
  const int64_t vectors = ceil_div(part_length(space), shape.width);
  const bool one_pass = order_passes(section, false).passes.size() == 1;
  // Enough loads in flight for each member, unless that would leave the device empty.
  const int64_t busy = std::max(space.elements() / shape.width / filling_items(target), int64_t{1});
  const int64_t each = std::min<int64_t>(busy, one_pass ? 16 : shape.width == 1 ? 4 : 2);
  const int64_t largest = std::min<int64_t>(target.max_group_size, target.local_bytes / 8);

  const bool many_groups = small || space.results() >= int64_t{4} * target.compute_units;
  const int64_t most = many_groups && (one_pass || vectors <= 8192) ? 256 : hardware::group_items;
  shape.team = power_of_two(vectors / each, std::min(largest, most));
  shape.teams = power_of_two((small ? 256 : 128) / shape.team, largest / shape.team);
  if (!one_pass) keep_row(shape, section, row_words(shape.team * shape.teams, target));
  return shape;
}

inline ReductionShape gpu_columns(const Graph& graph, const Section& section, const Target& target) {
  const Space& space = section.space;
  const bool large = space.elements() >= 8 * filling_items(target);
  ReductionShape shape{.width = large ? aligned_width(graph, section, space.elements(), 4) : 1};
  while (space.inner % shape.width != 0) shape.width /= 2;
  const int threads = power_of_two(256, std::min<int64_t>(target.max_group_size, target.local_bytes / 32));
  // The teams of a work-group read at least one 32-byte sector of each row together.
  const int64_t wanted = 2 * filling_items(target) / (space.results() / shape.width);
  const int64_t neighbours = power_of_two(2 * (space.inner / shape.width) - 1, large ? 16 : 8);
  shape.team = power_of_two(std::min(wanted, part_length(space) / 2), std::max<int64_t>(threads / neighbours, 1));
  shape.teams = threads / shape.team;
  return shape;
}

inline ReductionShape on_cpu(const Section& section, const Target& target) {
  const Space& space = section.space;
  const int64_t along = space.inner > 1 ? space.inner : space.length;
  const int width = cpu_width(section, target, along);
  ReductionShape shape{.width = along < 8 ? 1 : width};
  if (space.inner > 1) {
    shape.block = hardware::cpu_columns / width;
  } else if (space.parts == 1 && space.length <= int64_t{cpu_slots} * shape.width) {
    const int words = order_passes(section, true).live_words;
    if (words > 0 && words <= cpu_live_words) shape.slots = cpu_slots;
  }
  return shape;
}

}  // namespace reduction_shapes

KILN_INLINE void keep_row(ReductionShape& shape, const Section& section, int words) {
  const int64_t turn = int64_t{shape.team} * shape.width, needed = ceil_div(section.space.length, turn);
  const int64_t slots = needed <= 8 ? needed : ceil_div(needed, 4) * 4;
  if (section.space.parts > 1 || slots * shape.width * std::max(order_passes(section, true).live_words, 1) > words)
    return;
  shape.slots = static_cast<int>(slots);
  shape.sure_slots = shape.slots - (slots * turn == section.space.length ? 0 : needed <= 8 ? 1 : 4);
}

KILN_INLINE ReductionShape reduction_shape(const Graph& graph, const Section& section, const Target& target) {
  if (!target.gpu) return reduction_shapes::on_cpu(section, target);
  return section.space.inner > 1 ? reduction_shapes::gpu_columns(graph, section, target)
                                 : reduction_shapes::gpu_rows(graph, section, target);
}

}  // namespace kiln::detail
