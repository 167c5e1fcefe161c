#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "cpu_map.hpp"
#include "in_place.hpp"
#include "map_kernel.hpp"
#include "orient.hpp"
#include "runs.hpp"
#include "scope.hpp"
#include "transposing_map.hpp"

namespace kiln::detail {

namespace mapping {

// Shorter runs are not worth a loop or a tile of their own.
inline constexpr int64_t short_run = 8;

// More lanes that are loaded one by one would lie in too many cache lines for a warp.
inline constexpr int most_single_loads = 8;

/// The bytes of the largest element that it moves at each position.
inline int widest_element(const Section& section) {
  int bytes = 1;
  for (const Instruction& instruction : section.code) {
    if (moves_memory(instruction) && instruction.access.layout.innermost().stride != 0)
      bytes = std::max(bytes, size_of(instruction.dtype));
  }
  return bytes;
}

/// Whether it gathers rows so short that each work-group waits for new indices before it can load anything.
inline bool waits_for_indices(const Section& section, const Instruction& gather) {
  const auto is_load = [&](int id) { return section.code[id].code == Instruction::Code::load; };
  const std::optional<Runs> runs = runs_of(section, gather.operands[0]);
  return runs && std::ranges::any_of(runs->sources, is_load) && runs->length <= hardware::group_items &&
         runs->length % most_single_loads == 0;
}

/// The lanes of a GPU's vector, at most as many as keep all stores aligned. A load that is no vector takes its lanes
/// one by one, and the cache puts them together, which it does not for a store.
inline int vector_width(const Writer& out, const Section& section) {
  Size width = out.target.map_lanes;
  int bytes = 16;
  for (const Instruction& instruction : section.code) {
    if (instruction.code != Instruction::Code::gather) continue;
    width = lesser(width, most_single_loads);
    if (waits_for_indices(section, instruction)) bytes = 32;
  }
  for (const Instruction& instruction : section.code) {
    if (!moves_memory(instruction)) continue;
    if (instruction.access.layout.innermost().stride == 1) width = lesser(width, bytes / size_of(instruction.dtype));
    const Size whole = widest_vector(out.graph, instruction.access, static_cast<int>(width));
    width = instruction.code == Instruction::Code::store ? whole : lesser(width, greater(whole, most_single_loads));
  }
  return static_cast<int>(width);
}

/// Whether so many loads would go lane by lane that the cache would be the limit, since each passes over all of a
/// warp's lines. The elements are then better spread, although their stores are no vectors. From an H200.
inline bool crowds_cache(const Writer& out, const Section& section, int width) {
  constexpr int near_stride = 4;
  Size passes = 0;
  for (const Instruction& instruction : section.code) {
    if (instruction.code != Instruction::Code::load) continue;
    const Size stride = magnitude(instruction.access.layout.innermost().stride);
    if (stride <= near_stride && widest_vector(out.graph, instruction.access, width) < width) passes += stride;
  }
  const int bytes = widest_element(section);
  return (bytes == 2 || bytes == 4) && passes * bytes >= 8;
}

/// A work-item takes one vector. The positions after the last whole one get a work-item each.
inline void write_vectors(Writer& out, const Section& section, int width) {
  const Size size = section.space.elements();
  const int threads = out.draft.source.group_size;
  const bool ragged = size % width != 0;
  out.note("lanes", width);
  out.draft.launch.command.groups = ceil_div(ragged ? size / width + size % width : size / width, threads);
  out.write("const {0} i = group * {1} + ({0})get_local_id(0){2};", out.index(), threads * width,
            width > 1 ? formatted(" * {}", width) : "");
  const std::string whole = out.size("size", size - size % width);
  out.open("if (i < {})", whole);
  Scope(out, section, {{{"i", size}}, width}).store_all();
  out.close();
  if (!ragged) return;
  out.open("else if ((i - {}) / {} < {})", whole, width, out.size("rest", size % width));
  const std::string last = out.position("last", formatted("{0} + (i - {0}) / {1}", whole, width));
  Scope(out, section, {{{last, size}}}).store_all();
  out.close();
}

/// Whether the work-groups would come in just two waves, the second of which has to wait for its loads all over again.
inline bool takes_two_vectors(const Section& section, int width, const Target& target) {
  const auto is_load = [](const Instruction& instruction) { return instruction.code == Instruction::Code::load; };
  const Size size = section.space.elements(), wave = hardware::filling(target) * width;
  if (is_restless(size)) return false;  // it is not worth more plans
  return size > wave && size <= 2 * wave && size % (2 * width) == 0 &&
         std::ranges::count_if(section.code, is_load) <= 6;
}

/// A work-item takes a vector of each half.
inline void write_two_vectors(Writer& out, const Section& section, int width) {
  const Size size = section.space.elements();
  const int threads = out.draft.source.group_size;
  out.note("lanes", formatted("2 x {}", width));
  out.draft.launch.command.groups = ceil_div(size / 2 / width, threads);
  out.write("const {0} i = group * {1} + ({0})get_local_id(0) * {2};", out.index(), threads * width, width);
  const std::string middle = out.size("middle", size / 2);
  out.open("if (i < {})", middle);
  const std::string other = out.position("other", "i + " + middle);
  Scope first(out, section, {{{"i", size}}, width}), second(out, section, {{{other, size}}, width}, "b");
  first.load_all(), second.load_all();
  first.store_all(), second.store_all();
  out.close();
}

/// A work-item takes elements a warp apart: each access of a warp is one run, and many bytes are in flight.
inline void write_spread(Writer& out, const Section& section) {
  const Size size = section.space.elements();
  const int threads = out.draft.source.group_size;
  const int step = std::min(threads, hardware::warp), width = widest_element(section) <= 2 ? 8 : 4;
  out.note("lanes", formatted("{}, a warp apart", width));
  out.draft.launch.command.groups = ceil_div(size, int64_t{threads} * width);
  out.write("const int lane = (int)get_local_id(0) % {0}, warp = (int)get_local_id(0) / {0};", step);
  out.write("const {} i = group * {} + warp * {} + lane;", out.index(), threads * width, step * width);
  out.open("if (i < {})", out.size("size", size));
  const std::string room = out.position("room", out.size("size", size) + " - i");
  Scope(out, section, {{{"i", size}}, width, step, room}).store_all();
  out.close();
}

/// A warp takes 8 rows of 4 vectors, so it uses whole 32-byte sectors whichever way an operand lies.
inline void write_gpu_tiles(Writer& out, const Section& section, Size columns) {
  const Size rows = section.space.elements() / columns;
  const int threads = out.draft.source.group_size, width = out.divides(4, columns) ? 4 : 1;
  const int across = std::min(width == 4 ? 4 : 8, threads),
            warps_across = std::clamp(threads / hardware::warp, 1, 8 / across * (width == 4 ? 1 : 4));
  const int down = std::min(hardware::warp, threads) / across;
  out.note("tile", formatted("{} x {}", threads / (across * warps_across), across * warps_across * width));
  locate_tile(out, rows, columns, threads / (across * warps_across), int64_t{across} * warps_across * width);
  out.write("const int lane = (int)get_local_id(0) % {0}, warp = (int)get_local_id(0) / {0};", hardware::warp);
  out.write("const {} row = top + warp / {} * {} + lane / {};", out.index(), warps_across, down, across);
  out.write("const {} column = left + (warp % {} * {} + lane % {}) * {};", out.index(), warps_across, across, across,
            width);
  out.open("if (row < {} && column < {})", out.size("rows", rows), out.size("columns", columns));
  Scope(out, section, {{{"row", rows}, {"column", columns}}, width}).store_all();
  out.close();
}

}  // namespace mapping

KILN_INLINE void locate_tile(Writer& out, Size rows, Size columns, Size tile_rows, Size tile_columns) {
  const Size across = ceil_div(columns, tile_columns);
  out.draft.launch.command.groups = ceil_div(rows, tile_rows) * across;
  out.write("const {} band = {};", out.index(), out.quotient("group", across));
  // Each may add a parameter, so their order is not left to the C++ compiler.
  const std::string width = out.size("tile_columns", tile_columns), tiles = out.size("across", across);
  out.write("const {} top = band * {}, left = (group - band * {}) * {};", out.index(), out.size("tile_rows", tile_rows),
            tiles, width);
}

KILN_INLINE Size transposed_width(const Section& section) {
  for (const Instruction& instruction : section.code) {
    if (!moves_memory(instruction) || magnitude(instruction.access.layout.innermost().stride) < mapping::short_run)
      continue;
    Size period = instruction.access.layout.size();
    for (const auto [size, stride] : instruction.access.layout.axes()) {
      period /= size;
      if (magnitude(stride) == 1 && size >= mapping::short_run && period >= mapping::short_run) return period;
    }
  }
  return 0;
}

KILN_INLINE Size line_length(const Section& section, Size positions) {
  Size length = positions;
  for (const Instruction& instruction : section.code) {
    if (!moves_memory(instruction) && instruction.code != Instruction::Code::iota) continue;
    const Size common = gcd_of(length, instruction.access.layout.innermost().size);
    if (common >= mapping::short_run) length = common;
  }
  return length;
}

KILN_INLINE void write_map(Writer& out, const Section& given) {
  const bool apart = std::exchange(out.no_aliases, false);
  out.draft.mergeable = true;
  out.draft.source.kind = "map";
  out.draft.launch.in_place = in_place_pairs(out.graph, given);
  if (!out.target.gpu) return write_cpu_map(out, given, apart && out.draft.launch.in_place.empty());
  out.draft.source.group_size =
      static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(256, out.target.max_group_size))));
  const bool large = roughly_reaches(given.space.elements(), hardware::filling(out.target));
  const std::optional<Section> turned = large ? in_whole_sectors(given) : std::nullopt;
  const Section& section = turned ? *turned : given;
  const int width = large ? mapping::vector_width(out, section) : 1;
  if (large && write_transposing_map(out, section, width)) return;
  const Size columns = transposed_width(section);
  if (columns > 0) return mapping::write_gpu_tiles(out, section, columns);
  if (large &&
      (width == 1 || width * mapping::widest_element(section) < 8 || mapping::crowds_cache(out, section, width)))
    return mapping::write_spread(out, section);
  if (large && mapping::takes_two_vectors(section, width, out.target))
    return mapping::write_two_vectors(out, section, width);
  mapping::write_vectors(out, section, width);
}

}  // namespace kiln::detail
