// A chain's products on NVIDIA's tensor cores, by mma.sync or by wgmma. Either gives a warp 16 rows, and each of its
// work-items two of those and a quarter of the columns. The same layout is that of the left operand, so a source's
// results become a sink's terms by packing pairs of registers.
//
// A tile lies in local memory in panels of 64 terms. A line of a panel has 128 bytes, whose pieces of 16 are shuffled
// by the line's number. One copy serves both to be multiplied along its terms, and along its lines.
#pragma once

#include <bit>

#include "../base/format.hpp"
#include "chain_unit.hpp"

namespace kiln::detail {

namespace tensor_chain {

// Each address is one that the work-item works out for the tile, plus a constant. Else the compiler keeps them all in
// registers from step to step.
inline constexpr std::string_view fetch_text = R"(if (thread % {span} < {pieces}) {{
  const int piece = thread % {span}, own = thread / {span};
  const index left = {count} - ({first} + own);
  global const ushort* from = {name} + ({first} + own) * {line_stride} + 8 * piece * {term_stride};
  EACH(turn, {turns}) {{
    const int down = turn * (THREADS / {span});
    const uint to = PIECE({tile}, {lines}, own + down % 8, piece) + down / 8 * 1024;
    if (THREADS / {span} > {lines} && own >= {lines}) break;
{move}    from += THREADS / {span} * {line_stride};
  }}
}}
)";

inline constexpr std::string_view copy_text =
    R"(    asm volatile("{{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }}"
                 :: "r"(to), "l"((ulong)from), "r"((int)(down < left && 8 * piece < {terms})) : "memory");
)";

inline constexpr std::string_view gather_text = R"(    uint pairs[4] = {{0}};
    EACH(t, 8) if (down < left && 8 * piece + t < {terms}) pairs[t / 2] |= (uint)from[t * {term_stride}] << t % 2 * 16;
    asm volatile("st.shared.v4.b32 [%0], {{%1, %2, %3, %4}};"
                 :: "r"(to), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]) : "memory");
)";

inline constexpr std::string_view pack_text = R"(uint packed{0}[OWN_COLUMNS / 2][2];
EACH(c, OWN_COLUMNS / 2) EACH(r, 2) {{
  asm("cvt.rn.{1}x2.f32 %0, %1, %2;" : "=r"(packed{0}[c][r]) : "f"(term{0}[2 * c + 1][r]), "f"(term{0}[2 * c][r]));
}}
)";

inline constexpr std::string_view mma_source_text = R"(EACH(c, OWN_COLUMNS) EACH(r, 2) {result}[c][r] = 0;
EACH(t, {steps}) {{
  uint left[4], right[4];
  FRAGMENTS(left, "", PIECE({rows}, ROWS, thread / 32 * 16 + thread % 16, 2 * t + thread / 16 % 2));
  EACH(c, COLUMNS / 16) {{
    FRAGMENTS(right, "", PIECE({columns}, COLUMNS, 16 * c + thread / 16 % 2 * 8 + thread % 8, 2 * t + thread / 8 % 2));
    EACH(h, 2) MMA(({result} + 4 * c + 2 * h), left, (right + 2 * h));
  }}
}}
)";

inline constexpr std::string_view mma_sink_text = R"(EACH(t, COLUMNS / 16) EACH(f, {steps}) {{
  const uint left[4] = {{packed{sink}[2 * t][0], packed{sink}[2 * t][1], packed{sink}[2 * t + 1][0], packed{sink}[2 * t + 1][1]}};
  uint right[4];
  FRAGMENTS(right, ".trans", PIECE({factor}, COLUMNS, 16 * t + thread % 16, 2 * f + thread / 16 % 2));
  EACH(h, 2) MMA((total{sink} + 4 * f + 2 * h), left, (right + 2 * h));
}}
)";

inline constexpr std::string_view fragments_macro = R"(\
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3]) : "r"(at) : "memory"))";

inline constexpr std::string_view mma_macro = R"(\
  asm("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};" \
      : "+f"(d[0][0]), "+f"(d[1][0]), "+f"(d[0][1]), "+f"(d[1][1]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])))";

// The driver's compiler refuses wgmma. Each instruction is a comment, which the runtime uncovers in the PTX.
inline std::string for_sm_90a(std::string_view instruction) {
  return formatted("asm volatile(\"//sm_90a wgmma.{};\" ::: \"memory\");\n", instruction);
}

/// Keeps the compiler from moving an array across a point where the tensor cores take or leave it.
inline std::string pin(std::string_view array, int count, char kind = 'f') {
  return formatted("EACH(c, {}) EACH(r, 2) asm volatile(\"\" : \"+{}\"({}[c][r]) :: \"memory\");\n", count, kind,
                   array);
}

class TensorUnit {
 public:
  explicit TensorUnit(const UnitRequest& request)
      : request_(request), chain_(request.chain), tile_(chain_.tile), type_(name_of(chain_.row_operands[0].dtype)) {
    text_.macros = {{"ROW(r)", "(thread / 32 * 16 + thread % 32 / 4 + 8 * (r))"},
                    {"FIRST_COLUMN", "(member * 2)"},
                    {"COLUMN_GAP(c)", "((c) / 2 * 8 + (c) % 2)"},
                    {"FEATURE(f)", "(FIRST_COLUMN + COLUMN_GAP(f))"},
                    {"PIECE(tile, lines, line, piece)",
                     "((tile) + (((piece) >> 3) * (lines) + (line)) * 128 + (((piece) ^ (line)) & 7) * 16)"}};
  }

  UnitText write(Writer& out) && {
    lay_out(out);
    text_.start_sources = "asm volatile(\"cp.async.wait_all;\" ::: \"memory\");\n";
    const bool warpgroups = tile_.unit == ChainTile::Unit::wgmma;
    if (warpgroups) text_.start_sources += "asm volatile(\"fence.proxy.async.shared::cta;\" ::: \"memory\");\n";
    text_.start_sources += "barrier(CLK_LOCAL_MEM_FENCE);\n";
    for (size_t k = 0; k < chain_.sinks.size(); ++k) {
      if (chain_.sinks[k].factor >= 0) text_.sinks += formatted(pack_text, k, type_);
    }
    warpgroups ? multiply_by_warpgroups() : multiply_by_warps();
    std::string fetches = fetch_columns("next_tile", "1 - stage");
    fetches.pop_back();
    text_.start_sources += formatted("if (next_tile < tiles) {{\n  {}\n}}\n", replaced(fetches, "\n", "\n  "));
    return std::move(text_);
  }

 private:
  static std::string tile_of(const OperandText& from) { return from.name + "_tile"; }
  static std::string tile_of(const OperandText& from, std::string_view stage) {
    return formatted("{}_tile + ({}) * STAGE_BYTES", from.name, stage);
  }
  int steps_of(const OperandText& from) const { return padded_terms(from.operand.terms, tile_) / 16; }

  std::string fetch(const OperandText& from, std::string_view tile, int lines, std::string_view first,
                    std::string_view count) const {
    const int pieces = 2 * steps_of(from), span = static_cast<int>(std::bit_ceil(static_cast<unsigned>(pieces)));
    const std::string move =
        fmt::format(fmt::runtime(from.operand.aligned ? copy_text : gather_text), fmt::arg("terms", from.operand.terms),
                    fmt::arg("term_stride", from.term_stride));
    return fmt::format(fetch_text, fmt::arg("turns", ceil_div(lines * span, tile_.threads())), fmt::arg("span", span),
                       fmt::arg("pieces", pieces), fmt::arg("lines", lines), fmt::arg("first", first),
                       fmt::arg("tile", tile), fmt::arg("move", move), fmt::arg("name", from.name),
                       fmt::arg("term_stride", from.term_stride), fmt::arg("line_stride", from.line_stride),
                       fmt::arg("count", count));
  }

  std::string fetch_columns(std::string_view tile, std::string_view stage) const {
    std::string text;
    for (const OperandText& from : request_.column_operands)
      text += fetch(from, tile_of(from, stage), tile_.columns, formatted("{} * COLUMNS", tile), request_.columns);
    return text;
  }

  void lay_out(Writer& out) {
    std::string places, fetches;
    int bytes = 0;
    const auto place = [&](const OperandText& from, int lines) {
      places += formatted(", {} = base + {}", tile_of(from), bytes);
      bytes += lines * line_bytes(from.operand.terms, tile_);
    };
    for (const OperandText& from : request_.row_operands) {
      place(from, tile_.rows);
      fetches += fetch(from, tile_of(from), tile_.rows, "first_row", request_.rows);
    }
    const int of_rows = bytes;
    for (const OperandText& from : request_.column_operands) place(from, tile_.columns);
    out.local_array("uint4", "memory", {(2 * bytes - of_rows + 1024) / 16});
    text_.start =
        formatted("enum {{ STAGE_BYTES = {} }};\nconst uint base = ((uint)(size_t)memory + 1023) & ~1023u{};\n{}",
                  bytes - of_rows, places, fetches);
    text_.start_sweep = fetch_columns("tile", "0");
  }

  void multiply_by_warps() {
    text_.macros.emplace_back("FRAGMENTS(f, how, at)", fragments_macro);
    text_.macros.emplace_back("MMA(d, a, b)", formatted(mma_macro, type_));
    for (size_t k = 0; k < chain_.sources.size(); ++k) {
      const OperandText& rows = request_.row_operands[chain_.sources[k].row_operand];
      const OperandText& columns = request_.column_operands[chain_.sources[k].column_operand];
      text_.finish_sources +=
          fmt::format(mma_source_text, fmt::arg("result", formatted("source{}", k)), fmt::arg("steps", steps_of(rows)),
                      fmt::arg("rows", tile_of(rows)), fmt::arg("columns", tile_of(columns, "stage")));
    }
    for (size_t k = 0; k < chain_.sinks.size(); ++k) {
      if (chain_.sinks[k].factor < 0) continue;
      const OperandText& factor = request_.column_operands[chain_.sinks[k].factor];
      text_.sinks += fmt::format(mma_sink_text, fmt::arg("sink", k), fmt::arg("steps", steps_of(factor)),
                                 fmt::arg("factor", tile_of(factor, "stage")));
    }
  }

  /// A macro for the instruction that adds to the `columns` of d, whose constraint is `way`. `operands` counts its
  /// `inputs` as {0}, {1}, ...
  void define_wgmma(std::string head, int columns, std::string_view operands, std::string_view inputs) {
    const int count = columns / 2;
    std::string slots, sums;
    for (int i = 0; i < count; ++i) {
      slots += formatted("{}%{}", i == 0 ? "" : i % 16 == 0 ? ", \" \\\n  \"" : ", ", i);
      sums += formatted("{}way(d[{}][{}])",
                        i == 0       ? ""
                        : i % 8 == 0 ? ", \\\n    "
                                     : ", ",
                        i / 4 * 2 + i % 2, i / 2 % 2);
    }
    const std::string rest = fmt::format(fmt::runtime(operands), count, count + 1, count + 2, count + 3, count + 4);
    text_.macros.emplace_back(
        std::move(head),
        formatted("asm volatile( \\\n  \"//sm_90a wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {{\" \\\n"
                  "  \"{2}}}, {3};\" \\\n  : {4} \\\n  : {5} : \"memory\")",
                  columns, type_, slots, rest, sums, inputs));
  }

  void multiply_by_warpgroups() {
    // The fields: the address, the bytes to the next panel, 1024 bytes to the next 8 lines, and the way of shuffling.
    text_.macros.emplace_back(
        "DESCRIPTOR(tile, bytes)",
        "upsample(1u << 30 | 1024 >> 4, (COLUMNS * 128 >> 4 << 16 | (tile) >> 4) + ((bytes) >> 4))");
    define_wgmma("WGMMA(way, d, a, b, adds)", tile_.columns, "%{0}, %{1}, %{2}, 1, 1, 0, 0",
                 R"("l"(a), "l"(b), "n"(adds))");
    text_.start += formatted("asm volatile(\"//maxnreg {}\");\n", register_limit(tile_));
    text_.start +=
        "uint first_line = thread / 128 * 64;  // a shuffle tells the assembler that a warp agrees on it\n"
        "asm volatile(\"shfl.sync.idx.b32 %0, %0, 0, 31, -1;\" : \"+r\"(first_line));\n";
    text_.start_sources += for_sm_90a("fence.sync.aligned");
    text_.finish_sources = for_sm_90a("wait_group.sync.aligned 0");
    for (size_t k = 0; k < chain_.sources.size(); ++k) {
      const OperandText& rows = request_.row_operands[chain_.sources[k].row_operand];
      const OperandText& columns = request_.column_operands[chain_.sources[k].column_operand];
      for (int t = 0; t < steps_of(rows); ++t) {
        text_.start_sources +=
            formatted("WGMMA(\"{}f\", source{}, DESCRIPTOR({} + first_line * 128, {}), DESCRIPTOR({}, {}), {:d});\n",
                      t > 0 ? '+' : '=', k, tile_of(rows), t / 4 * tile_.rows * 128 + t % 4 * 32,
                      tile_of(columns, "stage"), t / 4 * tile_.columns * 128 + t % 4 * 32, t > 0);
      }
      text_.finish_sources += pin(formatted("source{}", k), tile_.columns / 4);
    }
    text_.start_sources += for_sm_90a("commit_group.sync.aligned");

    std::string totals, products;
    for (size_t k = 0; k < chain_.sinks.size(); ++k) {
      if (chain_.sinks[k].factor < 0) continue;
      const OperandText& factor = request_.column_operands[chain_.sinks[k].factor];
      define_wgmma(formatted("WGMMA{}(way, d, a, b)", k), 16 * steps_of(factor),
                   "{{%{0}, %{1}, %{2}, %{3}}}, %{4}, 1, 1, 1, 1",
                   R"("r"(a[0][0]), "r"(a[0][1]), "r"(a[1][0]), "r"(a[1][1]), "l"(b))");
      text_.sinks += pin(formatted("packed{}", k), tile_.columns / 8, 'r');
      totals += pin(formatted("total{}", k), 4 * steps_of(factor));
      products += formatted(
          "EACH(t, COLUMNS / 16) WGMMA{0}(\"+f\", total{0}, (packed{0} + 2 * t), DESCRIPTOR({1}, t * 16 * 128));\n", k,
          tile_of(factor, "stage"));
    }
    if (products.empty()) return;
    text_.sinks += totals + for_sm_90a("fence.sync.aligned") + products + for_sm_90a("commit_group.sync.aligned") +
                   for_sm_90a("wait_group.sync.aligned 0") + totals;
  }

  const UnitRequest& request_;
  const Chain& chain_;
  const ChainTile& tile_;
  std::string_view type_;
  UnitText text_;
};

}  // namespace tensor_chain

KILN_INLINE UnitText tensor_unit(Writer& out, const UnitRequest& request) {
  out.draft.source.needs_sm_90a = request.chain.tile.unit == ChainTile::Unit::wgmma;
  out.draft.bound_to_launch = true;  // by the barrier of in_any_item()
  return tensor_chain::TensorUnit(request).write(out);
}

}  // namespace kiln::detail
