// The portable GPU kernel: outer products in registers, from tiles in local memory.
//
// A stage holds each term's lines side by side. A work-item's results are blocks of 4 x 4, spread over the tile so that
// its neighbours read the next 16 bytes, or the same.
//
//        <------- COLUMNS ------->
//     ^  [0][1][2][3] [0][1][2][3]       8 work-items with units of 8 x 8
//   ROWS [4][5][6][7] [4][5][6][7]
//     |  [0][1][2][3] [0][1][2][3]
//     v  [4][5][6][7] [4][5][6][7]
#pragma once

#include "../../base/format.hpp"
#include "pipeline.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view staged_setup_text = R"(
enum { DOWN = ROWS / UNIT_ROWS, ACROSS = COLUMNS / UNIT_COLUMNS, LANES = ACROSS < 8 ? ACROSS : 8 };
typedef Sum Element;
local Element* const stages = (local Element*)memory;
const int slice = thread / (DOWN * ACROSS), unit = thread % (DOWN * ACROSS);
const int unit_row = unit / LANES % DOWN * 4, unit_column = (unit / (LANES * DOWN) * LANES + unit % LANES) * 4;
Sum4 sums[UNIT_ROWS][UNIT_COLUMNS / 4];
#pragma unroll
for (int r = 0; r < UNIT_ROWS; ++r) {
#pragma unroll
  for (int c = 0; c < UNIT_COLUMNS / 4; ++c) sums[r][c] = 0;
}
)";

inline constexpr std::string_view staged_step_text = R"(
<fetch>
#pragma unroll
for (int t = 0; t < DEPTH / SLICES; ++t) {
  const int term = slice * (DEPTH / SLICES) + t;
  Sum4 left[UNIT_ROWS / 4], right[UNIT_COLUMNS / 4];
#pragma unroll
  for (int r = 0; r < UNIT_ROWS / 4; ++r) left[r] = *(local Sum4*)A_TILE(stage, unit_row + r * 4 * DOWN, term);
#pragma unroll
  for (int c = 0; c < UNIT_COLUMNS / 4; ++c) right[c] = *(local Sum4*)B_TILE(stage, unit_column + c * 4 * ACROSS, term);
#pragma unroll
  for (int r = 0; r < UNIT_ROWS; ++r) {
#pragma unroll
    for (int c = 0; c < UNIT_COLUMNS / 4; ++c) {
      sums[r][c] = MULTIPLY_ADD((Sum4)(((Sum*)&left[r / 4])[r % 4]), right[c], sums[r][c]);
    }
  }
}
)";

inline constexpr std::string_view staged_spill_text = R"(
#pragma unroll
for (int r = 0; r < UNIT_ROWS; ++r) {
  const int row = unit_row + r / 4 * 4 * DOWN + r % 4;
#pragma unroll
  for (int c = 0; c < UNIT_COLUMNS / 4; ++c) {
    if (IN_PASS(row)) *(local Sum4*)&SPILLED(slice, row, unit_column + c * 4 * ACROSS) = sums[r][c];
  }
}
)";

inline void write_staged(Writer& out) {
  // The padding spreads the terms of one line, which a transposing deposit writes together, over the banks.
  const std::string_view sum = sum_type(out.product.dtype);
  const Pipeline pipeline{.stage_tiles = {by_terms(out, out.tile.rows + 4), by_terms(out, out.tile.columns + 4)},
                          .element = {sum},
                          .asynchronous = out.tile.stages > 2,
                          .stages = out.tile.stages,
                          .ahead = out.tile.stages - 1,
                          .step = std::string(staged_step_text)};
  const Epilogue epilogue =
      plan_epilogue(out, std::max(pipeline.bytes(out), std::min<int64_t>(out.target.local_bytes, 18 << 10)), 0);
  write_memory(out, std::max(pipeline.bytes(out), epilogue.bytes));
  out.write(formatted("typedef {}4 Sum4;", sum));
  out.write(staged_setup_text);
  write_pipeline(out, pipeline);
  write_epilogue(out, epilogue, staged_spill_text);
}

}  // namespace kiln::detail::product_text
