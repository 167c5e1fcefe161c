// A chain's products in plain OpenCL. A vector holds neighbouring rows, so a row's fold stays within its lane, and the
// columns' operands are read one number at a time, in whatever way they lie.
//
//   the rows' operand, turned      a tile of the columns' operand        on a GPU, a team shares each vector of rows,
//   term 0  [r r r r][r r r r]     column 0  [t t t t t t t t]           and passes its terms on through local memory.
//   term 1  [r r r r][r r r r]     column 1  [t t t t t t t t]           On a CPU, one work-item has the whole tile
#pragma once

#include <algorithm>

#include "../base/format.hpp"
#include "arithmetic.hpp"
#include "chain_unit.hpp"

namespace kiln::detail {

namespace portable_chain {

// A lane past the last row repeats the first of its vector, as those of the chain's own loads do.
inline constexpr std::string_view turn_rows_text =
    R"(for (int place = thread; place < ROWS * {padded}; place += THREADS) {{
  const int own = place % ROWS, term = place / ROWS;
  const index line = min(first_row + (first_row + own < {rows} ? own : own / WIDTH * WIDTH), {rows} - 1);
  ((local float*){name}_turned[term])[own] = term < {terms} ? {element} : 0.0f;
}}
)";

inline constexpr std::string_view fetch_columns_text =
    R"(for (int turn = 0; turn * THREADS < COLUMNS * {runs}; ++turn) {{
  const int place = turn * THREADS + thread, own = {own}, term = {term} * {width};
  if (COLUMNS * {runs} % THREADS != 0 && place >= COLUMNS * {runs}) break;
  const index line = first_column + own;
  ((local {type}*){name}_tile[own])[term / {width}] = line < {columns} && term < {terms} ? {element} : ({type})0;
}}
)";

inline constexpr std::string_view multiply_text =
    R"({blocks}for (int block = 0; block < {count}; block += {block}) EACH(strip, OWN_ROWS / STRIP) {{
  Rows sums[{block}][STRIP];
  EACH(c, {block}) EACH(r, STRIP) sums[c][r] = 0;
#pragma unroll 1
  for (int first = 0; first < {terms}; first += 4) {{
    EACH(t, 4) EACH(c, {block}) EACH(r, STRIP) sums[c][r] = MULTIPLY_ADD({left}[VECTOR(strip * STRIP + r)], (Rows){right}, sums[c][r]);
  }}
  EACH(c, {block}) EACH(r, STRIP) {result}[block + c][strip * STRIP + r] {assign} sums[c][r];
}}
)";

inline std::string element(Writer& out, const OperandText& from, int width) {
  const std::string at = formatted("line * {} + term * {}", from.line_stride, from.term_stride);
  const std::string stored =
      width == 1 ? formatted("{}[{}]", from.name, at) : formatted("vload{}(0, {} + {})", width, from.name, at);
  return Arithmetic(out, width).unpack({stored, from.operand.dtype});
}

inline std::string fetch_columns(Writer& out, const UnitRequest& request, const OperandText& from) {
  const ChainTile& tile = request.chain.tile;
  const int terms = from.operand.terms, widest = tile.team == 1 && terms % tile.width == 0 ? tile.width : 4;
  const int width = from.term_stride == "1" && terms % widest == 0 ? widest : 1;
  const int runs = own_features(terms, tile) * tile.team / width;
  const bool across = from.term_stride != "1";  // then neighbouring lines are likelier to be adjacent
  return fmt::format(fetch_columns_text, fmt::arg("name", from.name), fmt::arg("runs", runs), fmt::arg("width", width),
                     fmt::arg("own", across ? "place % COLUMNS" : formatted("place / {}", runs)),
                     fmt::arg("term", across ? "place / COLUMNS" : formatted("place % {}", runs)),
                     fmt::arg("type", vector_of("float", width)), fmt::arg("columns", request.columns),
                     fmt::arg("terms", terms), fmt::arg("element", element(out, from, width)));
}

struct Multiplication {
  std::string result, assign;
  int count, terms;
  std::string left, right;
};

inline std::string multiply(const Multiplication& what, const Target& target) {
  return fmt::format(multiply_text, fmt::arg("blocks", target.gpu ? "#pragma unroll\n" : ""),
                     fmt::arg("count", what.count), fmt::arg("block", std::min(what.count, 4)),
                     fmt::arg("terms", what.terms), fmt::arg("left", what.left), fmt::arg("right", what.right),
                     fmt::arg("result", what.result), fmt::arg("assign", what.assign));
}

}  // namespace portable_chain

KILN_INLINE UnitText portable_unit(Writer& out, const UnitRequest& request) {
  using namespace portable_chain;
  const Chain& chain = request.chain;
  const ChainTile& tile = chain.tile;
  const bool shared = tile.team > 1;
  const std::string barrier = shared ? "barrier(CLK_LOCAL_MEM_FENCE);\n" : "";
  UnitText text;
  text.macros = {{"VECTOR(r)", "(thread / TEAM * OWN_ROWS + (r))"},
                 {"ROW(r)", "(VECTOR(r) * WIDTH)"},
                 {"FIRST_COLUMN", "member"},
                 {"COLUMN_GAP(c)", "((c) * TEAM)"},
                 {"COLUMN(c)", "(FIRST_COLUMN + COLUMN_GAP(c))"},
                 {"FEATURE(f)", "(((f) / 4 * TEAM + member) * 4 + (f) % 4)"},
                 {"MULTIPLY_ADD(a, b, c)", out.target.fma ? "fma(a, b, c)" : "((a) * (b) + (c))"}};
  // The vectors of rows whose sums are in registers at once. A processor with narrow vectors has only 16 of those.
  text.start = formatted("enum {{ STRIP = {} }};\n", tile.width < 16 ? std::min(tile.own_rows, 3) : tile.own_rows);
  const std::string rows_type = out.type(f32, tile.width);
  for (const OperandText& from : request.row_operands) {
    out.local_array(rows_type, from.name + "_turned", {padded_terms(from.operand.terms, tile), tile.rows / tile.width});
    text.start += fmt::format(turn_rows_text, fmt::arg("name", from.name), fmt::arg("terms", from.operand.terms),
                              fmt::arg("padded", padded_terms(from.operand.terms, tile)),
                              fmt::arg("rows", request.rows), fmt::arg("element", element(out, from, 1)));
  }
  text.start_sources = barrier;
  for (const OperandText& from : request.column_operands) {
    out.local_array("float", from.name + "_tile", {tile.columns, line_bytes(from.operand.terms, tile) / 4}, 64);
    text.start_sources += fetch_columns(out, request, from);
  }
  text.start_sources += barrier;
  for (size_t k = 0; k < chain.sources.size(); ++k) {
    const OperandText& rows = request.row_operands[chain.sources[k].row_operand];
    const OperandText& columns = request.column_operands[chain.sources[k].column_operand];
    text.finish_sources +=
        multiply({formatted("source{}", k), "=", tile.columns / tile.team, padded_terms(rows.operand.terms, tile),
                  rows.name + "_turned[first + t]", columns.name + "_tile[COLUMN(block + c)][first + t]"},
                 out.target);
  }
  std::string products;
  for (size_t k = 0; k < chain.sinks.size(); ++k) {
    if (chain.sinks[k].factor < 0) continue;
    const OperandText& factor = request.column_operands[chain.sinks[k].factor];
    if (shared) {
      out.local_array(rows_type, formatted("passed{}", k), {tile.columns, tile.rows / tile.width + 1});
      text.sinks +=
          formatted("EACH(c, OWN_COLUMNS) EACH(r, OWN_ROWS) passed{0}[COLUMN(c)][VECTOR(r)] = term{0}[c][r];\n", k);
    }
    products += multiply({formatted("total{}", k), "+=", own_features(factor.operand.terms, tile), tile.columns,
                          formatted("{}{}[first + t]", shared ? "passed" : "term", k),
                          factor.name + "_tile[first + t][FEATURE(block + c)]"},
                         out.target);
  }
  if (!products.empty()) text.sinks += barrier + products;
  return text;
}

}  // namespace kiln::detail
