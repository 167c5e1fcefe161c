// Tensor cores, a warp at a time: NVIDIA's mma.sync, from compute capability 8.0.
//
// A stage holds an operand the way it lies in memory, padded so that eight rows of 16 bytes meet every bank once. A
// warp reads fragments of 16 lines by 32 bytes of terms, one register to a quarter, and multiplies each pair.
//
//        a: terms ->       b: terms ->
//   lines  [ 0 | 2 ]         [ 0 | 1 ]      one instruction takes all of a's fragment, and a row of b's
//     v    [ 1 | 3 ]         [ 2 | 3 ]
#pragma once

#include "pipeline.hpp"
#include "ptx.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view mma_setup_text = R"(
enum { DOWN = ROWS / UNIT_ROWS, ACROSS = COLUMNS / UNIT_COLUMNS, QUARTER_TERMS = 16 / sizeof(Element) };
local Element* const stages = (local Element*)memory;
const int lane = thread % 32, warp = thread / 32, slice = warp / (DOWN * ACROSS);
const int unit_row = warp / ACROSS % DOWN * UNIT_ROWS, unit_column = warp % ACROSS * UNIT_COLUMNS;
float sums[UNIT_ROWS / 16][UNIT_COLUMNS / 8][4] = {{{0}}};
)";

inline constexpr std::string_view mma_step_text = R"(
#pragma unroll
for (int t = 0; t < DEPTH / SLICES; t += 2 * QUARTER_TERMS) {
  const int term = slice * (DEPTH / SLICES) + t;
  uint left[UNIT_ROWS / 16][4], right[UNIT_COLUMNS / 16][4];
#pragma unroll
  for (int r = 0; r < UNIT_ROWS / 16; ++r) A_FRAGMENT(left[r], unit_row + 16 * r, term);
#pragma unroll
  for (int c = 0; c < UNIT_COLUMNS / 16; ++c) B_FRAGMENT(right[c], unit_column + 16 * c, term);
#pragma unroll
  for (int r = 0; r < UNIT_ROWS / 16; ++r) {
#pragma unroll
    for (int c = 0; c < UNIT_COLUMNS / 8; ++c) {
      const uint *x = left[r], *y = right[c / 2] + c % 2 * 2;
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
  const int row = unit_row + 8 * r + lane / 4;
#pragma unroll
  for (int c = 0; c < UNIT_COLUMNS / 8; ++c) {
    const float2 pair = (float2)(sums[r / 2][c][r % 2 * 2], sums[r / 2][c][r % 2 * 2 + 1]);
    if (IN_PASS(row)) *(local float2*)&SPILLED(slice, row, unit_column + 8 * c + lane % 4 * 2) = pair;
  }
}
)";

inline constexpr std::string_view mma_text = R"(\
  asm("mma.sync.aligned.m16n8k<terms>.row.col.f32.<type>.<type>.f32 " \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) \
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1])))";

inline constexpr std::string_view ldmatrix_text = R"(\
  asm volatile("ldmatrix.sync.aligned.m8n8.x4<how>.shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3]) : "r"(SHARED(<row>)) : "memory"))";

/// Defines $_FRAGMENT(f, line, term), which reads the fragment that starts there into four registers.
inline void define_fragment(Writer& out, const Factor& factor, bool along_terms) {
  const bool first = factor.letter == 'a';
  out.define(factor.own("$_QUARTER(q, line, term)"),
             factor.own(fmt::format("$_TILE(stage, line + (q) {} 2 * 8, term + (q) {} 2 * QUARTER_TERMS)",
                                    first ? '%' : '/', first ? '/' : '%')));
  std::string read;
  if (along_terms) {
    read = replaced(replaced(ldmatrix_text, "<how>", ""), "<row>", "$_QUARTER(lane / 8, line + lane % 8, term)");
  } else if (is_half(out.product.dtype)) {
    read = replaced(replaced(ldmatrix_text, "<how>", ".trans"), "<row>", "$_QUARTER(lane / 8, line, term + lane % 8)");
  } else {  // ldmatrix transposes only 16-bit elements
    for (int q = 0; q < 4; ++q) {
      read +=
          fmt::format("{0}\\\n  f[{1}] = as_uint(*$_QUARTER({1}, line + lane / 4, term + lane % 4))", q ? ", " : "", q);
    }
  }
  out.define(factor.own("$_FRAGMENT(f, line, term)"), factor.own(read));
}

inline void write_mma(Writer& out) {
  const int depth = out.tiling.depth;
  const auto stage_tile = [&](const Factor& factor) {
    const bool along_terms = runs_along_terms(factor.matrix);
    define_fragment(out, factor, along_terms);
    if (along_terms) {
      const int pitch = depth + 16 / out.tiling.element_bytes;
      return StageTile{true, factor.lines * pitch, fmt::format("(line) * {} + (term)", pitch)};
    }
    return by_terms(out, factor.lines + 8);
  };
  const bool thrice = in_three_products(out.product);
  if (thrice) out.define("REST(x)", "as_uint(as_float(x) - as_float((x) & 0xffffe000))");
  const Pipeline pipeline{
      .stage_tiles = {stage_tile(out.factors()[0]), stage_tile(out.factors()[1])},
      .element = tensor_element(out),
      .asynchronous = true,
      .stages = out.tile.stages,
      .ahead = out.tile.stages - 1,
      .step = filled(mma_step_text, "multiply", thrice ? mma_thrice_text : "MMA(sums[r][c], x, y);")};
  const Epilogue epilogue = plan_epilogue(out, pipeline.bytes(out), 8);
  write_memory(out, pipeline.bytes(out));
  out.define("MMA(d, x, y)", for_tensor_type(out, mma_text));
  out.write(fmt::format("typedef {} Element;", pipeline.element.type));
  out.write(mma_setup_text);
  write_pipeline(out, pipeline);
  write_epilogue(out, epilogue, mma_spill_text);
}

}  // namespace kiln::detail::product_text
