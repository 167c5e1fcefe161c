#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "../form/cpu_vectors.hpp"
#include "cpu_map.hpp"
#include "map_kernel.hpp"
#include "scope.hpp"

namespace kiln::detail {

namespace cpu_mapping {

// The pitch of a block's copy is no power of two.
inline constexpr int64_t block_rows = 128, block_columns = 64, pitch = block_columns + 16;
inline constexpr size_t most_copies = 4, most_stretches = 8;
inline constexpr int batch = 16, long_chain = 4;

/// Copies the block of an operand that lies by columns to private memory, where it lies by rows, and gives that array.
/// Read in place, each lane would take a cache line of its own, and at a stride of a power of two they evict one
/// another.
inline std::string turn_block(Writer& out, const Access& access, Size rows, Size columns) {
  const auto parts = cut(access.layout, columns);
  if (!parts || parts->outer.innermost().stride != 1 || parts->inner.uniform()) return {};
  Access swapped{access.value, parts->inner};
  swapped.layout.offset = access.layout.offset;
  for (const Layout::Axis axis : parts->outer.axes()) {
    if (!swapped.layout.append(axis)) return {};
  }
  const DType dtype = out.graph[access.value].dtype;
  // It goes by squares of vectors.
  const int side = out.target.vector_bytes >= 64 && size_of(dtype) <= 4 ? 16 : 8;
  CpuVectors vectors(out, out.stored_type(dtype), side, "private");
  const std::string block = out.fresh("block");
  out.write("{} {}[{} * {}];", out.stored_type(dtype), block, block_rows, pitch);
  out.open("for ({} column = left; column < right; column += {})", out.index(), side);
  out.open("for ({} row = top; row < bottom; row += {})", out.index(), side);
  out.write("{} square[{}];", out.stored_type(dtype, side), side);
  const std::string room = out.position("room", "bottom - row");
  out.write("#pragma unroll");
  out.open("for (int k = 0; k < {}; ++k)", side);
  const std::string line = out.position("line", "min(column + k, right - 1)");
  LaneMemory memory(out, {{{line, columns}, {"row", rows}}, side, 1, room});
  out.write("square[k] = {};", memory.load(swapped));
  out.close();
  out.write("{};", vectors.turn("square"));
  out.write("#pragma unroll");
  out.write("for (int k = 0; k < {}; ++k) {} = square[k];", side,
            vectors.at(formatted("{} + (row - top + k) * {} + (column - left)", block, pitch)));
  out.close();
  out.close();
  return block;
}

/// A core overlaps one vector's work with the next's only if it is short. So the code is cut into stretches, which each
/// take a batch of vectors: between long functions, and around one that ends a long chain. These instructions end one.
inline std::vector<int> ends_of_stretches(const Section& section) {
  const auto cost_of = [](const Instruction& instruction) {
    return instruction.code == Instruction::Code::apply ? row_of(instruction.op).cost : 0;
  };
  int left = 0;
  for (const Instruction& instruction : section.code) left += cost_of(instruction);
  std::vector<int> ends, depth(section.code.size());  // the operations on the longest way to each, within its stretch
  for (int id = 0; id < std::ssize(section.code) && ends.size() < most_stretches; ++id) {
    const int cost = cost_of(section.code[id]);
    left -= cost;
    for (const int operand : section.code[id].operands) depth[id] = std::max(depth[id], depth[operand] + 1);
    if (cost < row_of(Op::exp).cost) continue;
    const int argument = section.code[id].operands[0];
    const bool after_chain = depth[argument] >= long_chain && (ends.empty() || argument > ends.back());
    if (after_chain) ends.push_back(argument);
    if (left >= row_of(Op::exp).cost || (after_chain && left > 0)) ends.push_back(id), depth[id] = 0;
  }
  return ends;
}

/// What the instruction `end` is computed from, with itself, as far as other code needs it too and it is not `kept`
/// yet.
inline std::vector<int> passed_on(const Section& section, int end, const std::vector<int>& kept) {
  std::vector<bool> inside(section.code.size()), wanted(section.code.size());
  inside[end] = wanted[end] = true;
  std::vector<int> passed;
  for (int id = static_cast<int>(section.code.size()); id-- > 0;) {
    const Instruction& instruction = section.code[id];
    if (std::ranges::count(kept, id) > 0) continue;
    for (const int operand : instruction.operands) (inside[id] ? inside : wanted)[operand] = true;
    if (inside[id] && wanted[id] && !instruction.operands.empty()) passed.push_back(id);
  }
  return passed;
}

/// Whether a line's vectors may start anywhere and overlap, and gain by it. Masks and stores that straddle two lines of
/// the cache would take half the time of a map that does little but move memory.
inline bool takes_overlapping_vectors(const Section& section, Size columns) {
  int additions = 0, moves = 0;
  for (const Instruction& instruction : section.code) {
    if (!moves_memory(instruction)) additions += std::max(row_of(instruction.op).cost, 1);
    if (!moves_memory(instruction) && instruction.code != Instruction::Code::iota) continue;
    const auto parts = cut(instruction.access.layout, columns);
    if (!parts || parts->inner.axes().size() > 1) return false;
    if (parts->inner.innermost().stride == 1) ++moves;
  }
  return moves >= 4 && additions <= 2 * moves;
}

/// The first and the last vector overlap their neighbours, so that none is masked and those between are aligned.
inline void write_overlapping_line(Writer& out, const Section& section, Lanes lanes) {
  const Access& stored = std::ranges::find(section.code, Instruction::Code::store, &Instruction::code)->access;
  lanes.aligned = false;
  out.write("{} column = left;", out.index());
  out.open("if (right - left >= {})", lanes.width);
  out.open("for ({} next = left - {}; next < right; next += {})", out.index(),
           LaneMemory(out, lanes).misalignment(stored), lanes.width);
  out.write("column = min(max(next, left), right - {});", lanes.width);
  Scope(out, section, lanes).store_all();
  out.close();
  out.close();
  out.open("else");
  lanes.room = out.position("room", "right - column");
  Scope(out, section, lanes).store_all();
  out.close();
}

/// Writes the loops from `left` to `right`. `blocks` has the private copies of some loads.
inline void write_line(Writer& out, const Section& section, Lanes lanes, const std::map<int, std::string>& blocks) {
  const int width = lanes.width;
  const std::vector<int> ends = width > 1 ? ends_of_stretches(section) : std::vector<int>();
  std::vector<int> kept;  // the instructions whose results pass from one stretch to later ones
  if (!ends.empty()) {
    out.open("for ({} first = left; first < right; first += {})", out.index(), batch * width);
    out.write("const {} last = min(first + {}, right);", out.index(), batch * width);
  }
  for (size_t stretch = 0; stretch <= ends.size(); ++stretch) {
    const std::vector<int> passed =
        stretch < ends.size() ? passed_on(section, ends[stretch], kept) : std::vector<int>();
    for (const int id : passed) out.write("{} kept{}[{}];", out.type(section.code[id].dtype, width), id, batch);
    if (ends.empty()) {
      out.open("for ({} column = left; column < right; column += {})", out.index(), width);
    } else {
      out.open("for ({} slot = 0, column = first; column < last; ++slot, column += {})", out.index(), width);
    }
    if (width > 1) lanes.room = out.position("room", "right - column");
    Scope scope(out, section, lanes);
    for (const auto& [id, block] : blocks) {
      CpuVectors vectors(out, out.stored_type(section.code[id].dtype), width, "private");
      scope.bind_stored(id,
                        vectors.load(formatted("{} + (row - top) * {} + (column - left)", block, pitch), lanes.room));
    }
    for (const int id : kept) scope.bind(id, formatted("kept{}[slot]", id));
    for (const int id : passed) out.write("kept{}[slot] = {};", id, scope.value(id));
    if (stretch == ends.size()) scope.store_all();
    out.close();
    kept.insert(kept.end(), passed.begin(), passed.end());
  }
  if (!ends.empty()) out.close();
}

}  // namespace cpu_mapping

KILN_INLINE bool write_in_stretches(Writer& out, const Section& section, Lanes lanes) {
  const int64_t columns = lanes.at.back().extent;
  if (columns < 4 * lanes.width || cpu_mapping::ends_of_stretches(section).empty()) return false;
  if (columns % 16 == 0) lanes.width = 16;
  lanes.at.back().name = "column";
  out.write("const int left = 0, right = {};", columns);
  cpu_mapping::write_line(out, section, lanes, {});
  return true;
}

KILN_INLINE void write_cpu_map(Writer& out, const Section& section, bool repeatable) {
  using namespace cpu_mapping;
  const Size size = section.space.elements(), transposed = transposed_width(section);
  const Size columns = transposed > 0 ? transposed : line_length(section, size), rows = size / columns;
  const int width = !size.varies() && size < 8 ? 1 : cpu_width(section, out.target, columns);
  const Size share = cpu_share(section, out.target);
  const Size tile_columns = transposed > 0 ? Size(block_columns) : share;
  const Size tile_rows = transposed > 0 ? Size(block_rows) : ceil_div(share, columns);
  out.note("lanes", width);
  Lanes lanes{.at = {{"column", columns}}, .width = width, .streams = transposed == 0 && outgrows_cache(section)};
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

  std::map<int, std::string> blocks;  // by instruction
  for (int id = 0; transposed > 0 && id < std::ssize(section.code) && blocks.size() < most_copies; ++id) {
    if (section.code[id].code != Instruction::Code::load) continue;
    std::string block = turn_block(out, section.code[id].access, rows, columns);
    if (!block.empty()) blocks.emplace(id, std::move(block));
  }

  if (rows > 1) out.open("for ({} row = top; row < bottom; ++row)", out.index());
  if (repeatable && rows > 1 && width > 1 && transposed == 0 && takes_overlapping_vectors(section, columns)) {
    write_overlapping_line(out, section, lanes);
  } else {
    write_line(out, section, lanes, blocks);
  }
  if (rows > 1) out.close();
}

}  // namespace kiln::detail
