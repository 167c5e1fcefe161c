#pragma once

#include <algorithm>
#include <bit>
#include <map>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "in_place.hpp"
#include "map_kernel.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace mapping {

// Shorter runs are not worth a loop or a tile of their own.
inline constexpr int64_t short_run = 8;

// A CPU's tile where operands disagree on their fast axis. The pitch of its copy is no power of two.
inline constexpr int64_t cpu_tile_rows = 128, cpu_tile_columns = 64, cpu_tile_pitch = cpu_tile_rows + 16;
inline constexpr size_t most_cpu_tiles = 4;

/// If an access runs through memory down the columns of some matrix of the positions, that matrix's width; else 0.
inline Size transposed_width(const Section& section) {
  for (const Instruction& instruction : section.code) {
    if (!moves_memory(instruction) || magnitude(instruction.access.layout.innermost().stride) < short_run) continue;
    Size period = instruction.access.layout.size();
    for (const auto [size, stride] : instruction.access.layout.axes()) {
      period /= size;
      if (magnitude(stride) == 1 && size >= short_run && period >= short_run) return period;
    }
  }
  return 0;
}

/// A work-item takes one aligned vector. Where there is none, it takes elements a work-group apart: each load of a warp
/// is still one run, and as many bytes are in flight.
inline void write_flat(Writer& out, const Section& section) {
  const Size size = section.space.elements();
  const int threads = out.draft.source.group_size;
  const bool fills_device = roughly_reaches(size, hardware::filling(out.target));
  const int aligned =
      fills_device ? static_cast<int>(aligned_width(out.graph, section, size, out.target.map_lanes)) : 1;
  const bool spread = fills_device && aligned == 1;
  Lanes lanes{{{"i", size}}, spread ? 4 : aligned, spread ? threads : 1};
  out.note("lanes", formatted("{}{}", lanes.width, spread ? ", a work-group apart" : ""));
  out.draft.launch.command.groups = ceil_div(size, int64_t{threads} * lanes.width);
  out.write("const {0} i = group * {1} + ({0})get_local_id(0){2};", out.index(), threads * lanes.width,
            aligned > 1 ? formatted(" * {}", aligned) : "");
  out.open("if (i < {})", out.size("size", size));
  if (spread) lanes.room = out.position("room", out.size("size", size) + " - i");
  Scope(out, section, lanes).store_all();
  out.close();
}

/// Declares the first row and column of this work-group's tile.
inline void locate_tile(Writer& out, Size rows, Size columns, Size tile_rows, Size tile_columns) {
  const Size across = ceil_div(columns, tile_columns);
  out.draft.launch.command.groups = ceil_div(rows, tile_rows) * across;
  out.write("const {} band = {};", out.index(), out.quotient("group", across));
  // Each may add a parameter, so their order is not left to the C++ compiler.
  const std::string width = out.size("tile_columns", tile_columns), tiles = out.size("across", across);
  out.write("const {} top = band * {}, left = (group - band * {}) * {};", out.index(), out.size("tile_rows", tile_rows),
            tiles, width);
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

/// Copies the tile of an operand that lies by columns to private memory, column by column, and gives that array. Read
/// in place, each lane would take a cache line of its own, and at a stride of a power of two they evict one another.
inline std::string stage_columns(Writer& out, const Access& access, Size rows, Size columns, int width) {
  const auto parts = cut(access.layout, columns);
  if (!parts || parts->outer.innermost().stride != 1 || parts->inner.uniform()) return {};
  Access swapped{access.value, parts->inner};
  swapped.layout.offset = access.layout.offset;
  for (const Layout::Axis axis : parts->outer.axes()) {
    if (!swapped.layout.append(axis)) return {};
  }
  const std::string tile = out.fresh("tile");
  out.write("{} {}[{} * {}];", out.stored_type(out.graph[access.value].dtype), tile, cpu_tile_columns, cpu_tile_pitch);
  out.open("for ({} column = left; column < right; ++column)", out.index());
  out.open("for ({} row = top; row < bottom; row += {})", out.index(), width);
  LaneMemory memory(out, {{{"column", columns}, {"row", rows}}, width, 1, out.position("room", "bottom - row")});
  out.write("vstore{}({}, 0, {} + (column - left) * {} + (row - top));", width, memory.load(swapped), tile,
            cpu_tile_pitch);
  out.close();
  out.close();
  return tile;
}

/// A work-item loops over a tile: long rows, or a square that stays in the cache while it is read by columns.
inline void write_cpu_tiles(Writer& out, const Section& section) {
  const Size size = section.space.elements(), transposed = transposed_width(section);
  const Size columns = transposed > 0 ? transposed : line_length(section, size), rows = size / columns;
  const int width = !size.varies() && size < short_run ? 1 : cpu_width(section, out.target, columns);
  const Size even = size / hardware::groups_a_core / out.target.compute_units / 64 * 64;
  const Size share = clamped(even, hardware::least_cpu_share, hardware::most_cpu_share);
  const Size tile_columns = transposed > 0 ? Size(cpu_tile_columns) : share;
  const Size tile_rows = transposed > 0 ? Size(cpu_tile_rows) : ceil_div(share, columns);
  out.note("lanes", width);
  Lanes lanes{.at = {{"column", columns}}, .width = width, .streams = transposed == 0};
  if (rows == 1) {
    out.draft.launch.command.groups = ceil_div(size, share);
    out.write("const {} left = group * {};", out.index(), out.size("tile_columns", share));
  } else {
    locate_tile(out, rows, columns, tile_rows, tile_columns);
    lanes.at.insert(lanes.at.begin(), {"row", rows});
    out.write("const {} bottom = min(top + {}, {});", out.index(), out.size("tile_rows", tile_rows),
              out.size("rows", rows));
  }
  out.write("const {} right = min(left + {}, {});", out.index(), out.size("tile_columns", tile_columns),
            out.size("columns", columns));

  std::map<int, std::string> tiles;  // by instruction
  for (int id = 0; transposed > 0 && id < std::ssize(section.code) && tiles.size() < most_cpu_tiles; ++id) {
    if (section.code[id].code != Instruction::Code::load) continue;
    std::string tile = stage_columns(out, section.code[id].access, rows, columns, width);
    if (!tile.empty()) tiles.emplace(id, std::move(tile));
  }

  if (rows > 1) out.open("for ({} row = top; row < bottom; ++row)", out.index());
  out.open("for ({} column = left; column < right; column += {})", out.index(), width);
  if (width > 1) lanes.room = out.position("room", "right - column");
  Scope scope(out, section, lanes);
  for (const auto& [id, tile] : tiles) {
    const std::string at = out.position("at", formatted("(column - left) * {} + (row - top)", cpu_tile_pitch));
    scope.bind_stored(id, scope.memory().strided({tile, "private"}, section.code[id].dtype, at, cpu_tile_pitch));
  }
  scope.store_all();
  out.close();
  if (rows > 1) out.close();
}

}  // namespace mapping

KILN_INLINE Size line_length(const Section& section, Size positions) {
  Size length = positions;
  for (const Instruction& instruction : section.code) {
    if (!moves_memory(instruction) && instruction.code != Instruction::Code::iota) continue;
    const Size common = gcd_of(length, instruction.access.layout.innermost().size);
    if (common >= mapping::short_run) length = common;
  }
  return length;
}

KILN_INLINE void write_map(Writer& out, const Section& section) {
  out.no_aliases = false;
  out.draft.mergeable = true;
  out.draft.source.kind = "map";
  out.draft.launch.in_place = in_place_pairs(out.graph, section);
  if (!out.target.gpu) return mapping::write_cpu_tiles(out, section);
  out.draft.source.group_size =
      static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(256, out.target.max_group_size))));
  const Size columns = mapping::transposed_width(section);
  if (columns > 0) return mapping::write_gpu_tiles(out, section, columns);
  mapping::write_flat(out, section);
}

}  // namespace kiln::detail
