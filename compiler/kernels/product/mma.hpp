// Tensor cores, a warp at a time: NVIDIA's mma.sync, from compute capability 7.0.
//
// A stage holds an operand the way it lies in memory, padded so that eight rows of 16 bytes meet every bank once. A
// warp reads fragments of 16 lines by 32 bytes of terms, one register to a quarter, and multiplies each pair.
//
//        a: terms ->       b: terms ->
//   lines  [ 0 | 2 ]         [ 0 | 1 ]      one instruction takes all of a's fragment, and a row of b's
//     v    [ 1 | 3 ]         [ 2 | 3 ]
//
// That is from 8.0. At 7.5 an instruction takes the left quarters, and another the right ones. At 7.0 it is four
// products of 8 x 8 by 4 terms, which here make one of 16 x 16. So a fragment has 8 terms, and each lane reads its own:
//
//   lines   0-3   4-7    8-11    12-15
//   of a    0-3   4-7    16-19   20-23     these lanes, and again those 8 later
//   of b    0-3   8-11   16-19   24-27     and again those 4 later
//
// For f64 a register is a double, so a quarter has 32 bytes of terms. At 8.0 an instruction takes one of each factor.
#pragma once

#include <algorithm>
#include <array>

#include "../../base/format.hpp"
#include "pipeline.hpp"
#include "ptx.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view mma_setup_text = R"(
enum { DOWN = ROWS / UNIT_ROWS, ACROSS = COLUMNS / UNIT_COLUMNS, QUARTER_TERMS = 4 * sizeof(Register) / sizeof(Element) };
local Element* const stages = (local Element*)memory;
const int lane = thread % 32, warp = thread / 32, slice = warp / (DOWN * ACROSS);
const int unit_row = warp / ACROSS % DOWN * UNIT_ROWS, unit_column = warp % ACROSS * UNIT_COLUMNS;
Sum sums[UNIT_ROWS / 16][UNIT_COLUMNS / 8][4] = {{{0}}};
)";

inline constexpr std::string_view mma_step_text = R"(
#pragma unroll
for (int t = 0; t < DEPTH / SLICES; t += <fragment terms>) {
  const int term = slice * (DEPTH / SLICES) + t;
  Register left[UNIT_ROWS / 16][4], right[UNIT_COLUMNS / 16][4];
#pragma unroll
  for (int r = 0; r < UNIT_ROWS / 16; ++r) A_FRAGMENT(left[r], unit_row + 16 * r, term);
#pragma unroll
  for (int c = 0; c < UNIT_COLUMNS / 16; ++c) B_FRAGMENT(right[c], unit_column + 16 * c, term);
#pragma unroll
  for (int r = 0; r < UNIT_ROWS / 16; ++r) {
#pragma unroll
    for (int c = 0; c < UNIT_COLUMNS / 8; ++c) {
      const Register *x = left[r], *y = right[c / 2] + c % 2 * 2;
      <multiply>
    }
  }
  if (t == 0) {
    <fetch>
  }
}
)";

/// Precision::tf32x3. Tensor cores round their sums toward zero, so these are kept short.
inline constexpr std::string_view mma_thrice_text = R"(
const uint x_rest[4] = {REST(x[0]), REST(x[1]), REST(x[2]), REST(x[3])}, y_rest[2] = {REST(y[0]), REST(y[1])};
float few[4] = {0};
MMA(few, x_rest, y);
MMA(few, x, y_rest);
MMA(few, x, y);
#pragma unroll
for (int i = 0; i < 4; ++i) sums[r][c][i] += few[i];
)";

inline constexpr std::string_view mma_spill_text = R"(
#pragma unroll
for (int r = 0; r < UNIT_ROWS / 8; ++r) {
  const int row = unit_row + <row>;
#pragma unroll
  for (int c = 0; c < UNIT_COLUMNS / 8; ++c) {
    const Pair pair = (Pair)(sums[r / 2][c][r % 2 * 2], sums[r / 2][c][r % 2 * 2 + 1]);
    if (IN_PASS(row)) *(local Pair*)&SPILLED(slice, row, unit_column + 8 * c + <column>) = pair;
  }
}
)";

inline constexpr std::string_view m16n8k16_text = R"(\
  asm("mma.sync.aligned.m16n8k<terms>.row.col.f32.<type>.<type>.f32 " \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1])))";

inline constexpr std::string_view m16n8k8_text = R"(\
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"((x)[0]), "r"((x)[1]), "r"((y)[0])))";

inline constexpr std::string_view m8n8k4_text = R"(\
  asm("mma.sync.aligned.m8n8k4.<layouts>.f32.f16.f16.f32 " \
      "{%0, %1, %2, %3, %4, %5, %6, %7}, {%8, %9}, {%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};" \
      : "+f"((d)[0][0]), "+f"((d)[0][1]), "+f"((d)[0][2]), "+f"((d)[0][3]), \
        "+f"((d)[1][0]), "+f"((d)[1][1]), "+f"((d)[1][2]), "+f"((d)[1][3]) \
      : "r"((x)[0]), "r"((x)[1]), "r"((y)[0]), "r"((y)[1])))";

inline constexpr std::string_view m16n8k8_f64_text = R"(\
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 " \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3]) \
      : "d"(x[0]), "d"(x[1]), "d"(x[2]), "d"(x[3]), "d"(y[0]), "d"(y[1])))";

inline constexpr std::string_view m8n8k4_f64_text = R"(\
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+d"((d)[0]), "+d"((d)[1]) : "d"(x), "d"(y)))";

inline constexpr std::string_view ldmatrix_text = R"(\
  asm volatile("ldmatrix.sync.aligned.m8n8.x4<how>.shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3]) : "r"(SHARED(<row>)) : "memory"))";

inline constexpr std::string_view own_line_text = R"({ \
  const uint4 run = *(local uint4*)$_TILE(stage, <first> + lane % 4, term); \
  f[0] = run.x, f[1] = run.y, f[2] = run.z, f[3] = run.w; })";

inline constexpr std::string_view own_terms_text = R"({ \
  const uint2 early = *(local uint2*)$_TILE(stage, <first>, term + lane % 4); \
  const uint2 late = *(local uint2*)$_TILE(stage, <first>, term + lane % 4 + 4); \
  f[0] = early.x, f[1] = early.y, f[2] = late.x, f[3] = late.y; })";

/// Defines $_FRAGMENT(f, line, term), which reads the fragment that starts there into four registers.
inline void define_quarters(Writer& out, const Factor& factor, bool along_terms) {
  const bool first = factor.letter == 'a';
  out.define(factor.own("$_QUARTER(q, line, term)"),
             factor.own(formatted("$_TILE(stage, line + (q) {} 2 * 8, term + (q) {} 2 * QUARTER_TERMS)",
                                  first ? '%' : '/', first ? '/' : '%')));
  std::string read;
  const bool doubles = out.product.dtype == f64;
  if (along_terms && !doubles) {
    read = replaced(replaced(ldmatrix_text, "<how>", ""), "<row>", "$_QUARTER(lane / 8, line + lane % 8, term)");
  } else if (is_half(out.product.dtype)) {
    read = replaced(replaced(ldmatrix_text, "<how>", ".trans"), "<row>", "$_QUARTER(lane / 8, line, term + lane % 8)");
  } else {  // ldmatrix transposes only 16-bit elements, and has none of 64
    for (int q = 0; q < 4; ++q) {
      read += formatted("{0}\\\n  f[{1}] = {2}(*$_QUARTER({1}, line + lane / 4, term + lane % 4))", q ? ", " : "", q,
                        doubles ? "" : "as_uint");
    }
  }
  out.define(factor.own("$_FRAGMENT(f, line, term)"), factor.own(read));
}

/// The same for m8n8k4, which takes either layout. A lane has 8 terms of one line, or 2 terms of 4 lines.
inline void define_lanes(Writer& out, const Factor& factor, bool along_terms) {
  const std::string first = formatted("line + lane / 16 * 8 + lane / {} % 2 * 4", factor.letter == 'a' ? 4 : 8);
  const std::string read = replaced(along_terms ? own_line_text : own_terms_text, "<first>", first);
  out.define(factor.own("$_FRAGMENT(f, line, term)"), factor.own(read));
}

/// What differs between the generations of tensor cores.
struct MmaShape {
  int capability;  // the first to have it
  void (*define_fragment)(Writer&, const Factor&, bool along_terms);
  std::string_view fragment_terms;
  std::string_view instruction;  // MMA(d, x, y)
  std::string_view multiply;     // a's fragment x by y, which is half of b's
  std::string_view row, column;  // of a lane's pair of sums r, within the unit and within 8 columns
};

// clang-format off
inline constexpr std::array<MmaShape, 3> mma_shapes{{
    {80, define_quarters, "2 * QUARTER_TERMS", m16n8k16_text, "MMA(sums[r][c], x, y);",
     "8 * r + lane / 4", "lane % 4 * 2"},
    {75, define_quarters, "2 * QUARTER_TERMS", m16n8k8_text, "MMA(sums[r][c], x, y);\nMMA(sums[r][c], x + 2, y + 1);",
     "8 * r + lane / 4", "lane % 4 * 2"},
    {70, define_lanes, "QUARTER_TERMS", m8n8k4_text, "MMA(sums[r] + c / 2 * 2, x + c % 2 * 2, y);",
     "r / 2 * 16 + r % 2 * 2 + lane / 16 * 8 + (lane & 5)", "lane / 8 % 2 * 4 + (lane & 2)"},
}};
inline constexpr std::array<MmaShape, 2> f64_mma_shapes{{
    {90, define_quarters, "2 * QUARTER_TERMS", m16n8k8_f64_text, "MMA(sums[r][c], x, y);",
     "8 * r + lane / 4", "lane % 4 * 2"},
    {80, define_quarters, "2 * QUARTER_TERMS", m8n8k4_f64_text,
     "#pragma unroll\nfor (int q = 0; q < 4; ++q) MMA(sums[r][c] + q % 2 * 2, x[q], y[q / 2]);",
     "8 * r + lane / 4", "lane % 4 * 2"},
}};
// clang-format on

inline void write_mma(Writer& out) {
  const bool doubles = out.product.dtype == f64;
  const auto exists = [&](const MmaShape& s) { return s.capability <= out.target.ptx; };
  const MmaShape& shape =
      doubles ? *std::ranges::find_if(f64_mma_shapes, exists) : *std::ranges::find_if(mma_shapes, exists);
  const int depth = out.tiling.depth;
  const auto stage_tile = [&](const Factor& factor) {
    const bool along_terms = runs_along_terms(factor.matrix);
    shape.define_fragment(out, factor, along_terms);
    if (along_terms) {
      const int pitch = depth + term_padding(out.tiling);
      return StageTile{true, factor.lines * pitch, formatted("(line) * {} + (term)", pitch)};
    }
    return by_terms(out, factor.lines + line_padding(out.tiling));
  };
  const bool thrice = in_three_products(out.product);
  if (thrice) out.define("REST(x)", "as_uint(as_float(x) - as_float((x) & 0xffffe000))");
  const Pipeline pipeline{.stage_tiles = {stage_tile(out.factors()[0]), stage_tile(out.factors()[1])},
                          .element = tensor_element(out),
                          .asynchronous = out.target.ptx >= 80,
                          .stages = out.tile.stages,
                          .ahead = out.tile.stages - 1,
                          .step = filled(replaced(mma_step_text, "<fragment terms>", shape.fragment_terms), "multiply",
                                         thrice ? mma_thrice_text : shape.multiply)};
  const Epilogue epilogue = plan_epilogue(out, pipeline.bytes(out), 8);
  write_memory(out, pipeline.bytes(out));
  const std::string layouts = formatted("{}.{}", runs_along_terms(out.geometry.a) ? "row" : "col",
                                        runs_along_terms(out.geometry.b) ? "col" : "row");
  out.define("MMA(d, x, y)", for_tensor_type(out, replaced(shape.instruction, "<layouts>", layouts)));
  out.write(formatted("typedef {} Element;\ntypedef {} Register;\ntypedef {}2 Pair;", pipeline.element.type,
                      doubles ? "double" : "uint", sum_type(out.product.dtype)));
  out.write(mma_setup_text);
  write_pipeline(out, pipeline);
  write_epilogue(out, epilogue, replaced(replaced(mma_spill_text, "<row>", shape.row), "<column>", shape.column));
}

}  // namespace kiln::detail::product_text
