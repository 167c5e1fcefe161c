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

#include "places.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view pack_text = R"(
for (int t = 0; t < terms; ++t) term_places[t] = $_TERM(step_term + t);
for (int strip = 0; strip < $_LINES; strip += $_STRIP) {
  local Sum* const packed = (local Sum*)@_panel + strip * DEPTH;
  Place lines[$_STRIP];
  for (int l = 0; l < $_STRIP; ++l) lines[l] = $_LINE($_FIRST_LINE + min(strip + l, $_LINES - 1));
  if ($_DENSE_LINES && strip + $_STRIP <= $_LINES) {
    for (int t = 0; t < terms; ++t) {
      const index at = lines[0].at + term_places[t].at;
      Sum run[$_STRIP];
#pragma unroll
      for (int l = 0; l < $_STRIP; ++l) run[l] = $_LOAD(at + l);
#pragma unroll
      for (int l = 0; l < $_STRIP; ++l) packed[$_PACKED(l, t)] = run[l];
    }
  } else if ($_DENSE_TERMS) {
    for (int l = 0; l < $_STRIP; ++l) {
      const index at = lines[l].at + step_term;
      for (int t = 0; t < terms; ++t) packed[$_PACKED(l, t)] = $_LOAD(at + t);
    }
  } else {
    for (int t = 0; t < terms; ++t) {
      for (int l = 0; l < $_STRIP; ++l) {
        const Place place = JOIN(lines[l], term_places[t]);
        packed[$_PACKED(l, t)] = $_HAS(place) ? $_LOAD($_AT(place)) : 0;
      }
    }
  }
}
)";

inline constexpr std::string_view panels_text = R"(
local Vector a_panel[ROWS * DEPTH / LANES], b_panel[COLUMNS * DEPTH / LANES], totals[ROWS][COLUMNS / LANES];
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
  for (int column = 0; column < columns; column += STORE_WIDTH) {
    const Place result_column = C_TERM(first_column + column), place = JOIN(result_row, result_column);
    if (C_HAS(place)) STORE(C_AT(place), *(local Sums*)((local Sum*)totals[row] + column));
  }
}
)";

inline bool is_dense(const Matrix& matrix, const Digits& digits) {
  return digits.size() == 1 && digits[0].stride == 1 && !has_borders(matrix);
}

inline void write_panels(Writer& out) {
  const int lanes = std::clamp(out.target.vector_bytes / out.tiling.sum_bytes, 2, 16);
  // Processors with vectors under 64 bytes have half as many registers, too.
  const int unit_rows = out.tile.unit_rows / (out.target.vector_bytes < 64 ? 2 : 1);
  out.constants({{"LANES", lanes},
                 {"UNIT_VECTORS", out.tile.unit_columns},
                 {"A_STRIP", unit_rows},
                 {"B_STRIP", out.tile.unit_columns * lanes}});
  out.write(fmt::format("typedef {} Vector;\n", vector_of(sum_type(out.product.dtype), lanes)));
  write_store(out, run_width(out.geometry.c, true, std::min(out.product.max_store_width, lanes)));
  out.define("UNIT_SUM(i)", "sums[i / UNIT_VECTORS][i % UNIT_VECTORS]");
  out.define("UNIT_TOTAL(i)", "totals[row + i / UNIT_VECTORS][column / LANES + i % UNIT_VECTORS]");
  std::string packs;
  for (const Factor& factor : out.factors()) {
    const bool first = factor.letter == 'a';
    const bool dense_lines = is_dense(factor.matrix, factor.matrix.line);
    const bool dense_terms = is_dense(factor.matrix, factor.matrix.term);
    out.note(factor.own("@_dense"), dense_lines ? "lines" : dense_terms ? "terms" : "neither");
    out.define(factor.own("$_DENSE_LINES"), dense_lines);
    out.define(factor.own("$_DENSE_TERMS"), dense_terms);
    out.define(factor.own("$_LINES"), first ? "rows" : "columns");
    out.define(factor.own("$_FIRST_LINE"), first ? "first_row" : "first_column");
    // The rows' elements are broadcast one by one, so their panel may lie whichever way is quicker to pack.
    out.define(factor.own("$_PACKED(l, t)"),
               first && dense_terms ? "((l) * DEPTH + (t))" : factor.own("((t) * $_STRIP + (l))"));
    packs += factor.own(pack_text).substr(1);
  }
  out.write(filled(panels_text, "pack", packs));
}

}  // namespace kiln::detail::product_text
