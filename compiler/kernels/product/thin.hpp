// The CPU kernels for a matrix by a vector, or by a few. Each element of the matrix is used once, so nothing is packed,
// and it is read the way it lies:
//
//   dots    line 0  [------------>]        sweep   term 0  [------------>]
//           line 1  [------------>]                term 1  [------------>]     into one row of sums
//                       terms                                  lines
#pragma once

#include "mend.hpp"
#include "places.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view dots_text = R"(
for (int line = 0; line < lines; ++line) {
  Sum partial[DEPTH] = {0}, total = 0;
  index term = first_term;
  for (; term + DEPTH <= end_term; term += DEPTH) {
#pragma unroll
    for (int t = 0; t < DEPTH; ++t) partial[t] = MULTIPLY_ADD(A_OF(line, term + t), B_OF(line, term + t), partial[t]);
  }
  for (; term < end_term; ++term) total = MULTIPLY_ADD(A_OF(line, term), B_OF(line, term), total);
#pragma unroll
  for (int t = 0; t < DEPTH / 4; ++t) total += (partial[t] + partial[t + DEPTH / 4]) + (partial[t + DEPTH / 2] + partial[t + DEPTH / 4 * 3]);
  sums[line] = total;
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
for (int line = 0; line < lines; ++line) {
  const Place place = JOIN(C_LINE(A_OWN(line)), C_TERM(B_OWN(line)));
  Sums total = sums[line];
  <mend>
  if (C_HAS(place)) STORE(C_AT(place), total);
}
)";

inline void write_thin(Writer& out) {
  write_store(out, 1);
  for (const Factor& factor : out.factors()) {
    out.define(factor.own("$_OWN(l)"),
               fmt::format("(first_{}{})", factor.letter == 'a' ? "row" : "column", factor.lines > 1 ? " + (l)" : ""));
    out.define(factor.own("$_OF(l, t)"), factor.own("$_VALUE(JOIN($_LINE($_OWN(l)), $_TERM(t)))"));
  }
  out.write(filled(with_mending(out, thin_text, "A_OWN(line)", "B_OWN(line)"), "sum",
                   out.tile.kernel == TileKernel::dots ? dots_text : sweep_text));
}

}  // namespace kiln::detail::product_text
