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

/// Without the branch before each turn's sums, even the first, NVIDIA's assembler would save registers by moving each
/// load down to its use.
inline constexpr std::string_view direct_text = R"(
Sum sums[UNIT_ROWS][UNIT_COLUMNS] = {{0}};
for (index start = first_term; start < end_term; start += TURNS * DEPTH) {
  A_Run a_turns[TURNS][A_LINE_RUNS][A_TERM_RUNS];
  B_Run b_turns[TURNS][B_LINE_RUNS][B_TERM_RUNS];
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    const index fetched_term = start + turn * DEPTH;
    <fetch>
  }
#pragma unroll
  for (int turn = 0; turn < TURNS; ++turn) {
    if (TURNS > 1 && start + turn * DEPTH + slice >= end_term) break;
#pragma unroll
    for (int t = 0; t < DEPTH / SLICES; ++t) {
#pragma unroll
      for (int r = 0; r < UNIT_ROWS; ++r) {
#pragma unroll
        for (int c = 0; c < UNIT_COLUMNS; ++c) sums[r][c] = MULTIPLY_ADD(A_HELD(r, t), B_HELD(c, t), sums[r][c]);
      }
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

/// Defines $_HELD(line, term), and gives the registers that a turn's runs take. Halves stay two to a word until they
/// are multiplied, so that no load is waited for before the next has started.
inline int write_holding(Writer& out, const Factor& factor, const Fetch& fetch) {
  const DType dtype = out.product.dtype;
  const bool pairs = out.target.ptx > 0 && is_half(dtype) && factor.array.stored == dtype && fetch.width() > 1;
  write_fetch(out, factor, fetch, pairs ? Element{.type = "uint", .packed = 2} : Element{sum_type(dtype)});
  constexpr std::string_view run = "&@_turns[turn][l / $_LINE_WIDTH][t / $_TERM_WIDTH]";
  constexpr std::string_view lane = "(l % $_LINE_WIDTH + t % $_TERM_WIDTH)";
  const std::string held =
      pairs ? widened(out, 1, formatted("(ushort)(((uint*){0})[{1} / 2] >> {1} % 2 * 16)", run, lane))
            : formatted("((Sum*){})[{}]", run, lane);
  out.define(factor.own("@_held"), factor.own("@_turns[turn]"));
  out.define(factor.own("$_HELD(l, t)"), factor.own(held));
  return fetch.line.runs * fetch.term.runs * fetch.width() * (pairs ? 2 : out.tiling.sum_bytes) / 4;
}

/// A product with a vector has too few work-items to keep memory busy, unless each fetches several turns at once.
inline int turns_at_once(const Writer& out, int words_a_turn) {
  constexpr int most_words = 48, most_turns = 4;
  const bool with_vector = out.tile.rows == 1 || out.tile.columns == 1;
  if (out.target.ptx == 0 || !with_vector || out.geometry.k <= 2 * out.tiling.depth * out.tiling.parts) return 1;
  return std::clamp(most_words / words_a_turn, 1, most_turns);
}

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
  int words = 0;
  const int terms = tile.depth / tile.slices;
  for (const Factor& factor : out.factors()) {
    const bool along_terms = runs_along_terms(factor.matrix);
    const int width = factor.widest_run(along_terms, along_terms ? terms : factor.unit_lines);
    const int line_width = along_terms ? 1 : width, term_width = along_terms ? width : 1;
    const std::string own_line =
        formatted("unit {} {} * {}", factor.letter == 'a' ? '/' : '%', across, factor.unit_lines);
    const Fetch fetch{{line_width, factor.unit_lines / line_width, line_width, own_line},
                      {term_width, terms / term_width, term_width, formatted("slice * {}", terms)}};
    words += write_holding(out, factor, fetch);
    fetches += factor.own(fetch_and_hold(out, factor, fetch)).substr(1);
  }
  out.constants({{"TURNS", turns_at_once(out, words)}});
  out.write(filled(direct_text, "fetch", fetches));
  write_epilogue(out, epilogue, direct_spill_text);
}

}  // namespace kiln::detail::product_text
