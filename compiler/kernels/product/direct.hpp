// The portable GPU kernel for small and thin products, where waiting for memory is the whole cost.
//
// Nothing is staged: a work-item reads its operands straight into registers. Many slices share the terms, so that a
// handful of results still occupy a work-group, and all of its loads are in flight at once.
//
//               slice 0   1    2    3    0    1  ...
//   UNIT_ROWS      [....|....|....|....|....|....      a unit sums every SLICES-th run of four terms
#pragma once

#include "../../base/format.hpp"
#include "epilogue.hpp"
#include "fetch.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view direct_text = R"(
Sum sums[UNIT_ROWS][UNIT_COLUMNS] = {{0}};
for (index fetched_term = first_term; fetched_term < end_term; fetched_term += DEPTH) {
  A_Run a_held[A_LINE_RUNS][A_TERM_RUNS];
  B_Run b_held[B_LINE_RUNS][B_TERM_RUNS];
  <fetch>
#pragma unroll
  for (int t = 0; t < DEPTH / SLICES; ++t) {
#pragma unroll
    for (int r = 0; r < UNIT_ROWS; ++r) {
#pragma unroll
      for (int c = 0; c < UNIT_COLUMNS; ++c) sums[r][c] = MULTIPLY_ADD(A_HELD(r, t), B_HELD(c, t), sums[r][c]);
    }
  }
}
)";

inline constexpr std::string_view direct_spill_text = R"(
#pragma unroll
for (int r = 0; r < UNIT_ROWS; ++r) {
#pragma unroll
  for (int c = 0; c < UNIT_COLUMNS; ++c) {
    if (IN_PASS(a_own_line + r)) SPILLED(slice, a_own_line + r, b_own_line + c) = sums[r][c];
  }
}
)";

inline void write_direct(Writer& out) {
  const Tile& tile = out.tile;
  const Epilogue epilogue = plan_epilogue(out, std::min<int64_t>(out.target.local_bytes, 32 << 10), 1);
  write_memory(out, epilogue.bytes);

  // Neighbouring work-items read neighbouring memory of the operand with more lines.
  const int across = tile.columns / tile.unit_columns, units = out.tiling.threads / tile.slices;
  const bool slices_first = runs_along_terms(tile.rows > tile.columns ? out.geometry.a : out.geometry.b);
  out.write(slices_first ? "const int slice = thread % SLICES, unit = thread / SLICES;\n"
                         : formatted("const int slice = thread / {0}, unit = thread % {0};\n", units));

  std::string fetches;
  const int terms = tile.depth / tile.slices;
  for (const Factor& factor : out.factors()) {
    const bool along_terms = runs_along_terms(factor.matrix);
    const int width = factor.widest_run(along_terms, along_terms ? terms : factor.unit_lines);
    const int line_width = along_terms ? 1 : width, term_width = along_terms ? width : 1;
    const std::string own_line =
        formatted("unit {} {} * {}", factor.letter == 'a' ? '/' : '%', across, factor.unit_lines);
    const Fetch fetch{{line_width, factor.unit_lines / line_width, line_width, own_line},
                      {term_width, terms / term_width, term_width, formatted("slice * {}", terms)}};
    write_fetch(out, factor, fetch, {sum_type(out.product.dtype)});
    out.define(factor.own("$_HELD(l, t)"),
               factor.own("((Sum*)&@_held[l / $_LINE_WIDTH][t / $_TERM_WIDTH])[l % $_LINE_WIDTH + t % $_TERM_WIDTH]"));
    fetches += factor.own(fetch_and_hold(out, factor, fetch)).substr(1);
  }
  out.write(filled(direct_text, "fetch", fetches));
  write_epilogue(out, epilogue, direct_spill_text);
}

}  // namespace kiln::detail::product_text
