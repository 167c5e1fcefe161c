// The CPU kernel: one work-item takes a whole tile, with no barriers.
//
// A step packs its terms of both operands into panels that stay in the cache. A unit of results then lives in vector
// registers while it runs down one strip of each.
//
//                       b_panel: strips of STRIP columns
//                          | | | |
//   a_panel: strips of   --+-+-+-+      each crossing is a unit: UNIT_ROWS x UNIT_VECTORS registers,
//   UNIT_ROWS rows       --+-+-+-+      kept in `totals` from one step to the next
#pragma once

#include <algorithm>

#include "../../base/format.hpp"
#include "../../form/cpu_vectors.hpp"
#include "mend.hpp"
#include "places.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view pack_text = R"(
for (int t = 0; t < terms; ++t) term_places[t] = $_TERM(step_term + t);
for (int strip = 0; strip < $_LINES; strip += $_STRIP) {
  local Sum* const packed = (local Sum*)@_panel + strip * DEPTH;
  Place lines[$_STRIP];
  for (int l = 0; l < $_STRIP; ++l) lines[l] = $_LINE($_FIRST_LINE + min(strip + l, $_LINES - 1));
  <strip>
}
)";

/// The rows' elements are broadcast one by one, so their panel may lie along the terms as they do.
inline constexpr std::string_view copy_terms_text = R"(
for (int l = 0; l < A_STRIP; ++l) {
  const index at = lines[l].at + step_term;
  for (int t = 0; t < terms; ++t) packed[A_PACKED(l, t)] = A_LOAD(at + t);
}
)";

inline constexpr std::string_view turn_terms_text = R"(
for (int first = 0; first < B_STRIP; first += LANES) {
  int t = 0;
  for (; t + LANES <= terms; t += LANES) {
    Vector square[LANES];
#pragma unroll
    for (int l = 0; l < LANES; ++l) square[l] = B_VECTOR(lines[first + l].at + step_term + t);
    TURN(square);
#pragma unroll
    for (int l = 0; l < LANES; ++l) *(local Vector*)&packed[B_PACKED(first, t + l)] = square[l];
  }
  for (; t < terms; ++t) {
    for (int l = first; l < first + LANES; ++l) packed[B_PACKED(l, t)] = B_LOAD(lines[l].at + step_term + t);
  }
}
)";

inline constexpr std::string_view copy_lines_text = R"(
if (strip + $_STRIP <= $_LINES) {
  for (int t = 0; t < terms; ++t) {
    const index at = lines[0].at + term_places[t].at;
    Sum run[$_STRIP];
#pragma unroll
    for (int l = 0; l < $_STRIP; ++l) run[l] = $_LOAD(at + l);
#pragma unroll
    for (int l = 0; l < $_STRIP; ++l) packed[$_PACKED(l, t)] = run[l];
  }
  continue;
}
)";

/// Any operand at all. Its pieces are often adjacent, as within a row of an image. Loops that are not unrolled become
/// masked loads.
inline constexpr std::string_view read_lines_text = R"(
for (int first = 0; first < $_STRIP; first += $_PIECE) {
  index at[$_PIECE], y[$_PIECE], x[$_PIECE];
  bool adjacent = $_STRIDED;
  for (int l = 0; l < $_PIECE; ++l) {
    at[l] = lines[first + l].at, y[l] = lines[first + l].y, x[l] = lines[first + l].x;
    adjacent &= at[l] == at[0] + l;
  }
  for (int t = 0; t < terms; ++t) {
    const Place term = term_places[t];
    Sum run[$_PIECE];
    if (adjacent) {
      const long start = at[0] + term.at;
#pragma unroll 1
      for (long l = 0; l < $_PIECE; ++l) run[l] = $_HAS(JOIN(((Place){0, y[l], x[l]}), term)) ? $_LOAD(start + l) : 0;
    } else {
#pragma unroll 1
      for (long l = 0; l < $_PIECE; ++l) run[l] = $_VALUE(JOIN(((Place){at[l], y[l], x[l]}), term));
    }
#pragma unroll
    for (int l = 0; l < $_PIECE; ++l) packed[$_PACKED(first + l, t)] = run[l];
  }
}
)";

inline constexpr std::string_view panels_text = R"(
const int rows = (int)min(m - first_row, (index)ROWS), columns = (int)min(n - first_column, (index)COLUMNS);
index step_term = first_term;
do {
  const int terms = (int)min(end_term - step_term, (index)DEPTH);
  Place term_places[DEPTH];
  <pack>
  for (int column = 0; column < columns; column += B_STRIP) {
    for (int row = 0; row < rows; row += A_STRIP) {
      local const Sum* const left = (local const Sum*)a_panel + row * DEPTH;
      local const Vector* const right = b_panel + column * DEPTH / LANES;
      Vector sums[A_STRIP][UNIT_VECTORS];
#pragma unroll
      for (int i = 0; i < A_STRIP * UNIT_VECTORS; ++i) UNIT_SUM(i) = step_term == first_term ? 0 : UNIT_TOTAL(i);
      for (long t = 0; t < terms; ++t) {
#pragma unroll
        for (int i = 0; i < A_STRIP * UNIT_VECTORS; ++i) {
          const Vector factor = left[A_PACKED(i / UNIT_VECTORS, t)];
          UNIT_SUM(i) = MULTIPLY_ADD(factor, right[t * UNIT_VECTORS + i % UNIT_VECTORS], UNIT_SUM(i));
        }
      }
#pragma unroll
      for (int i = 0; i < A_STRIP * UNIT_VECTORS; ++i) UNIT_TOTAL(i) = UNIT_SUM(i);
    }
  }
  step_term += DEPTH;
} while (step_term < end_term);

for (int row = 0; row < rows; ++row) {
  const Place result_row = C_LINE(first_row + row);
  <row>
}
)";

inline constexpr std::string_view whole_vectors_text = R"(
for (int column = 0; column < columns; column += STORE_WIDTH) {
  const Place result_column = C_TERM(first_column + column), place = JOIN(result_row, result_column);
  Sums total = *(local Sums*)((local Sum*)totals[row] + column);
  <mend>
  if (C_HAS(place)) STORE(C_AT(place), total);
}
)";

/// A run of adjacent results at a time. Its last vector ends wherever the run or the tile does.
inline constexpr std::string_view cut_vectors_text = R"(
for (index column = 0, left = store_run - first_column % store_run; column < columns; left = store_run) {
  const Place result_column = C_TERM(first_column + column);
  const index first = C_AT(JOIN(result_row, result_column)), count = min(columns - column, left);
  for (index k = 0; k < count; k += LANES)
    STORE_SOME(first, k, SOME_TOTALS((local Sum*)totals[row] + column + k, count - k), count - k);
  column += count;
}
)";

/// Defines what takes a row of the tile to the consumers, and gives its statements.
inline std::string write_row_store(Writer& out, int lanes) {
  const int whole = run_width(out.geometry.c, true, lanes);
  const Size run = needs_mending(out) ? Size(1) : adjacent_run(out.geometry.c, out.geometry.c.term);
  if (run < 2 * whole + 2) {
    write_store(out, whole);
    return with_mending(out, whole_vectors_text, "first_row + row", "first_column + column");
  }
  out.size("store_run", run);
  write_cut_store(out, lanes, run);
  out.define("SOME_TOTALS(p, n)", CpuVectors(out, sum_type(out.product.dtype), lanes, "local").load("p", "n"));
  return std::string(cut_vectors_text);
}

inline void write_panels(Writer& out) {
  const int lanes = std::clamp(out.target.vector_bytes / out.tiling.sum_bytes, 2, 16);
  // Processors with vectors under 64 bytes have half as many registers, too.
  const int unit_rows = out.tile.unit_rows / (out.target.vector_bytes < 64 ? 2 : 1);
  out.constants({{"LANES", lanes},
                 {"UNIT_VECTORS", out.tile.unit_columns},
                 {"A_STRIP", unit_rows},
                 {"B_STRIP", out.tile.unit_columns * lanes}});
  const std::string vector = vector_of(sum_type(out.product.dtype), lanes);
  out.write(formatted("typedef {} Vector;\n", vector));
  out.local_array(vector, "a_panel", {out.tile.rows * out.tiling.depth / lanes});
  out.local_array(vector, "b_panel", {out.tile.columns * out.tiling.depth / lanes});
  out.local_array(vector, "totals", {out.tile.rows, out.tile.columns / lanes});
  const std::string row = write_row_store(out, lanes);
  out.define("UNIT_SUM(i)", "sums[i / UNIT_VECTORS][i % UNIT_VECTORS]");
  out.define("UNIT_TOTAL(i)", "totals[row + i / UNIT_VECTORS][column / LANES + i % UNIT_VECTORS]");
  std::string packs;
  for (const Factor& factor : out.factors()) {
    const bool first = factor.letter == 'a';
    const Matrix& matrix = factor.matrix;
    const bool dense_lines = is_dense(matrix, matrix.line), dense_terms = !dense_lines && is_dense(matrix, matrix.term);
    out.note(factor.own("@_dense"), dense_lines ? "lines" : dense_terms ? "terms" : "neither");
    out.define(factor.own("$_LINES"), first ? "rows" : "columns");
    out.define(factor.own("$_FIRST_LINE"), first ? "first_row" : "first_column");
    out.define(factor.own("$_PACKED(l, t)"),
               first && dense_terms ? "((l) * DEPTH + (t))" : factor.own("((t) * $_STRIP + (l))"));
    std::string strip;
    if (!dense_terms) {
      out.define(factor.own("$_PIECE"), factor.own("($_STRIP < 8 ? $_STRIP : 8)"));
      out.define(factor.own("$_STRIDED"),
                 matrix.borders[0].pitch == 1 && matrix.borders[1].pitch == 1 ? "true" : "false");
      strip = std::string(dense_lines ? copy_lines_text : "\n").append(read_lines_text.substr(1));
    } else if (first) {
      strip = copy_terms_text;
    } else {
      out.define("B_VECTOR(at)", read_vector(out, factor, lanes));
      out.define("TURN(square)", CpuVectors(out, sum_type(out.product.dtype), lanes, "private").turn("square"));
      strip = turn_terms_text;
    }
    packs += factor.own(filled(pack_text, "strip", strip)).substr(1);
  }
  out.write(filled(filled(panels_text, "row", row), "pack", packs));
}

}  // namespace kiln::detail::product_text
