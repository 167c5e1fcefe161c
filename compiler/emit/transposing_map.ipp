#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "map_kernel.hpp"
#include "scope.hpp"
#include "transposing_map.hpp"

namespace kiln::detail {

namespace transposing {

// The parts of complex numbers are so far apart.
inline constexpr int near = 2;

// With fewer columns, the few runs that a warp reads stay in the cache for the next.
inline constexpr int fewest_columns = 8;

// The most operands that go through local memory, and that wait in registers meanwhile.
inline constexpr size_t most_staged = 4, most_kept = 2;

/// The positions as a matrix, in which an operand runs through memory for `run` rows.
struct Matrix {
  Size run, columns;
};

/// Whether it loads each position from an element of its own.
inline bool streams(const Graph& graph, const Instruction& instruction) {
  return instruction.code == Instruction::Code::load &&
         instruction.access.layout.size() <= graph[instruction.access.value].size;
}

inline std::optional<Matrix> matrix_of(const Layout& layout) {
  const Size along = magnitude(layout.innermost().stride);
  Size columns = layout.size();
  for (const auto [size, stride] : layout.axes()) {
    columns /= size;
    const Size down = magnitude(stride);
    if (down != 0 && down <= near && down < along && columns >= fewest_columns) return Matrix{size, columns};
  }
  return std::nullopt;
}

class TileWriter {
 public:
  TileWriter(Writer& out, const Section& section)
      : out_(out), section_(section), threads_(out.draft.source.group_size) {}

  bool sort_operands() {
    for (int id = 0; id < std::ssize(section_.code); ++id) {
      const Instruction& instruction = section_.code[id];
      const Layout& layout = instruction.access.layout;
      if (instruction.code == Instruction::Code::store && magnitude(layout.innermost().stride) > near) return false;
      if (!streams(out_.graph, instruction)) continue;
      const std::optional<Matrix> own = matrix_of(layout);
      if (own && staged_.empty()) matrix_ = *own;
      if (own && own->columns == matrix_.columns && staged_.size() < most_staged) {
        staged_.push_back(id);
      } else if (kept_.size() < most_kept) {
        kept_.push_back(id);
      }
    }
    return !staged_.empty();
  }

  /// Square, unless the runs or the rows are short. A tile with little for each work-item is not worth its barrier.
  bool choose_tile() {
    int bytes = 0;
    for (const int id : staged_) bytes += size_of(section_.code[id].dtype);
    // A work-item has up to 64 bytes in flight, and a work-group takes at most half of the local memory.
    const int64_t own_bytes = std::min<int64_t>(64, out_.target.local_bytes / 2 / threads_);
    const auto side = [](Size length, int most) { return static_cast<int>(power_above(lesser(length, most))); };
    const int elements = static_cast<int>(power_below(clamped(own_bytes / bytes, 4, 16))) * threads_;
    const int square = 1 << (std::countr_zero(static_cast<unsigned>(elements)) / 2);
    across_ = side(matrix_.columns, elements / side(matrix_.run, square));
    down_ = side(matrix_.run, std::min(elements / across_, threads_));
    int64_t local_bytes = 0;
    for (const int id : staged_) local_bytes += bytes_of_tile(id);
    return down_ * across_ >= 4 * threads_ && local_bytes <= out_.target.local_bytes;
  }

  void write(int width) {
    rows_ = section_.space.elements() / matrix_.columns;
    width_ = static_cast<int>(gcd_of(matrix_.columns, std::min(width, down_ * across_ / threads_)));
    out_.note("tile", formatted("{} x {}, in local memory", down_, across_));
    const Size height = lesser(matrix_.run, down_);
    locate_tile(out_, rows_, matrix_.columns, height, across_);
    out_.write("const {} bottom = min(top + {}, {});", out_.index(), out_.size("tile_rows", height),
               out_.size("rows", rows_));
    out_.write("const int me = (int)get_local_id(0);");
    keep();
    stage();
    compute();
  }

 private:
  /// The elements from one row of a tile to the next, such that a warp writes a column to different banks.
  int pitch(int id) const {
    return across_ + std::max(4 * std::max(hardware::warp / down_, 1) / size_of(section_.code[id].dtype), 1);
  }
  int64_t bytes_of_tile(int id) const {
    return ceil_div(int64_t{down_} * pitch(id) * size_of(section_.code[id].dtype), 32) * 32;
  }
  int vectors_each() const { return down_ * across_ / width_ / threads_; }
  Lanes lanes(int width) const { return {{{"row", rows_}, {"column", matrix_.columns}}, width}; }

  /// Opens a loop over the tile, `width` columns at a time. Neighbouring work-items go along the rows, or else down
  /// the columns. Past the matrix they repeat its edge, so that no load waits behind a branch.
  void open_turns(int width, bool by_rows) {
    const int line = by_rows ? across_ / width : down_, together = std::min(line, threads_), chunks = line / together;
    const std::string within =
        formatted("me % {}{}", together, chunks > 1 ? formatted(" + turn % {} * {}", chunks, together) : "");
    const std::string which =
        formatted("me / {} + turn{} * {}", together, chunks > 1 ? formatted(" / {}", chunks) : "", threads_ / together);
    out_.write("#pragma unroll");
    out_.open("for (int turn = 0; turn < {}; ++turn)", down_ * across_ / width / threads_);
    const std::string &row = by_rows ? which : within, &vector = by_rows ? within : which;
    out_.write("const int tile_row = {}, tile_column = {};", row,
               width > 1 ? formatted("({}) * {}", vector, width) : vector);
    out_.write("const {} row = min(top + tile_row, bottom - 1), column = min(left + tile_column, {} - {});",
               out_.index(), out_.size("columns", matrix_.columns), width);
  }

  void keep() {
    if (kept_.empty()) return;
    for (const int id : kept_)
      out_.write("{} kept{}[{}];", out_.stored_type(section_.code[id].dtype, width_), id, vectors_each());
    open_turns(width_, true);
    LaneMemory memory(out_, lanes(width_));
    for (const int id : kept_) out_.write("kept{}[turn] = {};", id, memory.load(section_.code[id].access));
    out_.close();
  }

  void stage() {
    for (const int id : staged_) {
      out_.write("local {0}* const tile{1} = (local {0}*)(scratch + {2});", out_.stored_type(section_.code[id].dtype),
                 id, out_.draft.scratch_bytes / 32);
      out_.draft.scratch_bytes += bytes_of_tile(id);
    }
    open_turns(1, false);
    LaneMemory memory(out_, lanes(1));
    for (const int id : staged_)
      out_.write("tile{}[tile_row * {} + tile_column] = {};", id, pitch(id), memory.load(section_.code[id].access));
    out_.close();
    out_.barrier();
  }

  void compute() {
    open_turns(width_, true);
    out_.open("if (top + tile_row < bottom && left + tile_column < {})", out_.size("columns", matrix_.columns));
    Scope scope(out_, section_, lanes(width_));
    for (const int id : kept_) scope.bind_stored(id, formatted("kept{}[turn]", id));
    for (const int id : staged_) {
      const std::string at = formatted("tile{} + tile_row * {} + tile_column", id, pitch(id));
      scope.bind_stored(id, width_ > 1 ? formatted("vload{}(0, {})", width_, at) : formatted("*({})", at));
    }
    scope.store_all();
    out_.close();
    out_.close();
  }

  Writer& out_;
  const Section& section_;
  int threads_;
  Matrix matrix_;
  Size rows_;
  std::vector<int> staged_, kept_;  // loads
  int down_ = 0, across_ = 0;       // the sides of a tile
  int width_ = 1;
};

}  // namespace transposing

KILN_INLINE bool write_transposing_map(Writer& out, const Section& section, int width) {
  transposing::TileWriter writer(out, section);
  if (!writer.sort_operands() || !writer.choose_tile()) return false;
  writer.write(width);
  return true;
}

}  // namespace kiln::detail
