// The CPU kernels for a matrix by a vector, or by a few. Each element of the matrix is used once, so nothing is packed,
// and it is read the way it lies:
//
//   dots    line 0  [------------>]        sweep   term 0  [------------>]
//           line 1  [------------>]                term 1  [------------>]     into one row of sums
//                       terms                                  lines
#pragma once

#include <algorithm>

#include "../../base/format.hpp"
#include "../../form/cpu_vectors.hpp"
#include "mend.hpp"
#include "places.hpp"

namespace kiln::detail::product_text {

/// Several lines go side by side, since a core fetches memory faster in several streams than in one. Each stream takes
/// neighbouring lines, and so is long. A line past the last repeats the last.
inline constexpr std::string_view dots_text = R"(
const int turns = (lines + STREAMS - 1) / STREAMS;
for (int turn = 0; turn < turns; ++turn) {
  Vector partial[STREAMS];
#pragma unroll
  for (int s = 0; s < STREAMS; ++s) partial[s] = 0;
  index term = first_term;
  for (; term + 16 <= end_term; term += 16) {
#pragma unroll
    for (int s = 0; s < STREAMS; ++s) partial[s] = MULTIPLY_ADD(A_RUN(LINE_OF(s), term), B_RUN(LINE_OF(s), term), partial[s]);
  }
#pragma unroll
  for (int s = 0; s < STREAMS; ++s) {
    const Quarter four = (partial[s].lo.lo + partial[s].hi.lo) + (partial[s].lo.hi + partial[s].hi.hi);
    Sum total = (four.x + four.z) + (four.y + four.w);
    for (index t = term; t < end_term; ++t) total = MULTIPLY_ADD(A_OF(LINE_OF(s), t), B_OF(LINE_OF(s), t), total);
    sums[LINE_OF(s)] = total;
  }
}
)";

inline constexpr std::string_view sweep_text = R"(
for (int line = 0; line < lines; ++line) sums[line] = 0;
for (index term = first_term; term < end_term; ++term) {
  for (int line = 0; line < lines; ++line) sums[line] = MULTIPLY_ADD(A_OF(line, term), B_OF(line, term), sums[line]);
}
)";

inline constexpr std::string_view thin_text = R"(
const int lines = (int)(COLUMNS == 1 ? min(m - first_row, (index)ROWS) : min(n - first_column, (index)COLUMNS));
Sum sums[ROWS * COLUMNS];
<sum>
<store>
)";

inline constexpr std::string_view each_sum_text = R"(
for (int line = 0; line < lines; ++line) {
  const Place place = JOIN(C_LINE(A_OWN(line)), C_TERM(B_OWN(line)));
  Sums total = sums[line];
  <mend>
  if (C_HAS(place)) STORE(C_AT(place), total);
}
)";

/// A vector ends wherever a run of results or the tile does.
inline constexpr std::string_view sums_in_vectors_text = R"(
for (index line = 0, left = store_run - (COLUMNS == 1 ? first_row : first_column) % store_run; line < lines;) {
  const index room = min(min(lines - line, left), (index)LANES);
  STORE_SOME(C_AT(JOIN(C_LINE(A_OWN(line)), C_TERM(B_OWN(line)))), 0, SOME_SUMS(sums + line, room), room);
  line += room, left = left > room ? left - room : store_run;
}
)";

/// Defines what takes the sums to the consumers, and gives its statements.
inline std::string write_sums_store(Writer& out) {
  const Matrix& c = out.geometry.c;
  const Size run = needs_mending(out) ? Size(1) : adjacent_run(c, out.tile.columns == 1 ? c.line : c.term);
  if (run < 4 || out.tile.rows * out.tile.columns == 1) {
    write_store(out, 1);
    return with_mending(out, each_sum_text, "A_OWN(line)", "B_OWN(line)");
  }
  const int lanes = std::clamp(out.target.vector_bytes / out.tiling.sum_bytes, 2, 16);
  out.constants({{"LANES", lanes}});
  out.size("store_run", run);
  write_cut_store(out, lanes, run);
  out.define("SOME_SUMS(p, n)", CpuVectors(out, sum_type(out.product.dtype), lanes, "private").load("p", "n"));
  return std::string(sums_in_vectors_text);
}

/// Defines what dots_text needs. $_RUN(l, t) is the 16 terms of a line from `t` on.
inline void write_streams(Writer& out) {
  constexpr int lanes = 16;
  const std::string_view sum = sum_type(out.product.dtype);
  out.constants({{"STREAMS", 16 / out.tiling.sum_bytes}});  // their sums take half of AVX2's registers
  out.write(formatted("typedef {} Vector;\ntypedef {} Quarter;\n", vector_of(sum, lanes), vector_of(sum, 4)));
  out.define("LINE_OF(s)", "min(turn + (s) * turns, lines - 1)");
  for (const Factor& factor : out.factors()) {
    if (is_dense(factor.matrix, factor.matrix.term)) {
      out.define(factor.own("$_VECTOR(at)"), read_vector(out, factor, lanes));
      out.define(factor.own("$_RUN(l, t)"), factor.own("$_VECTOR((long)$_LINE($_OWN(l)).at + (t))"));
    } else {
      std::string each = "$_OF(l, t)";
      for (int lane = 1; lane < lanes; ++lane) each += formatted(", $_OF(l, (t) + {})", lane);
      out.define(factor.own("$_RUN(l, t)"), factor.own("(Vector)(" + each + ")"));
    }
  }
}

inline void write_thin(Writer& out) {
  const std::string store = write_sums_store(out);
  for (const Factor& factor : out.factors()) {
    out.define(factor.own("$_OWN(l)"),
               formatted("(first_{}{})", factor.letter == 'a' ? "row" : "column", factor.lines > 1 ? " + (l)" : ""));
    out.define(factor.own("$_OF(l, t)"), factor.own("$_VALUE(JOIN($_LINE($_OWN(l)), $_TERM(t)))"));
  }
  const bool dots = out.tile.kernel == TileKernel::dots;
  if (dots) write_streams(out);
  out.write(filled(filled(thin_text, "store", store), "sum", dots ? dots_text : sweep_text));
}

}  // namespace kiln::detail::product_text
