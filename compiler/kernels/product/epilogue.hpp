// How a GPU kernel's sums reach the consumers: through local memory, some rows at a time.
//
// However the sums lay in registers, stores are then wide and coalesced, slices are added in a fixed order, and the
// consumers' code, which may be long, stands in one place.
#pragma once

#include <algorithm>
#include <bit>

#include "../../base/format.hpp"
#include "mend.hpp"
#include "places.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view epilogue_text = R"(
local Sum* const spilled = (local Sum*)memory;
<row_threads>
#pragma unroll 1
for (int pass = 0; pass < ROWS; pass += PASS_ROWS) {
  barrier(CLK_LOCAL_MEM_FENCE);
  <spill>
  barrier(CLK_LOCAL_MEM_FENCE);
  <drain>
}
)";

inline constexpr std::string_view whole_rows_text = R"(
enum { ROW_THREADS = COLUMNS / STORE_WIDTH < THREADS ? COLUMNS / STORE_WIDTH : THREADS };
)";

/// Where few of a tile's columns exist, more rows go at once, since each may wait for the consumers' loads.
inline constexpr std::string_view short_rows_text = R"(
int ROW_THREADS = COLUMNS < THREADS ? COLUMNS : THREADS;
while (ROW_THREADS % 2 == 0 && ROW_THREADS / 2 >= n - first_column) ROW_THREADS /= 2;
)";

/// Takes a pass through the consumers, on some <team> of work-items, of which ROW_THREADS share a row.
inline constexpr std::string_view drain_text = R"(
#pragma unroll 1
for (int left = 0; left < COLUMNS; left += ROW_THREADS * STORE_WIDTH) {
  const int column = left + <member> % ROW_THREADS * STORE_WIDTH;
  const int rows = first_column + column < n ? (int)min(m - first_row - pass, (index)PASS_ROWS) : 0;
  const Place result_column = C_TERM(first_column + column);
  <unroll>
  for (int row = <member> / ROW_THREADS; row < rows; row += <team> / ROW_THREADS) {
    <total>
    const Place result_row = C_LINE(first_row + pass + row), place = JOIN(result_row, result_column);
    <mend>
    if (C_HAS(place)) STORE(C_AT(place), total);
  }
}
)";

inline constexpr std::string_view total_text = R"(
Sums total = *(local Sums*)&SPILLED(0, pass + row, column);
for (int s = 1; s < SLICES; ++s) total += *(local Sums*)&SPILLED(s, pass + row, column);
)";

struct Epilogue {
  int pitch;      // of a row in local memory
  int pass_rows;  // that it holds at once
  int64_t bytes;
};

/// The fewest passes that `room` bytes allow. Rows are `padding` sums apart, to spread them over the banks.
inline Epilogue plan_epilogue(const Writer& out, int64_t room, int padding, int sum_bytes = 0) {
  const int pitch = out.tile.columns + padding;
  const int64_t row_bytes = int64_t{out.tile.slices} * pitch * (sum_bytes > 0 ? sum_bytes : out.tiling.sum_bytes);
  int rows = out.tile.rows;
  while (rows > 1 && (rows * row_bytes > room || out.tile.rows % rows != 0)) --rows;
  return {pitch, rows, rows * row_bytes};
}

/// Defines STORE, IN_PASS(row) and SPILLED(slice, row, column).
inline void define_epilogue(Writer& out, const Epilogue& epilogue) {
  const Tile& tile = out.tile;
  // Small tiles keep every work-item busy rather than store wide.
  const auto share = static_cast<unsigned>(std::max(tile.rows * tile.columns / out.tiling.threads, 1));
  const int limit = std::min({16 / std::max(size_of(out.product.dtype), 2), tile.columns,
                              static_cast<int>(std::bit_floor(share)), epilogue.pitch & -epilogue.pitch});
  const int width = run_width(out.geometry.c, true, limit);
  out.write("\n");
  write_store(out, width);
  out.constants({{"PASS_ROWS", epilogue.pass_rows}, {"SPILL_PITCH", epilogue.pitch}});
  out.define("IN_PASS(row)", epilogue.pass_rows == tile.rows ? "true" : "((uint)((row) - pass) < PASS_ROWS)");
  out.define("SPILLED(s, row, column)", "spilled[((s) * PASS_ROWS + (row) - pass) * SPILL_PITCH + (column)]");
}

/// `total` reads the Sums of a row.
inline std::string drain(const Writer& out, std::string_view total, bool unrolled, std::string_view member = "thread",
                         std::string_view team = "THREADS") {
  const std::string text = with_mending(out, replaced(replaced(drain_text, "<member>", member), "<team>", team),
                                        "first_row + pass + row", "first_column + column");
  return filled(filled(text, "total", total), "unroll", unrolled ? "#pragma unroll 4" : "#pragma unroll 1");
}

/// `spill` copies each sum whose row is IN_PASS to its place among the SPILLED.
inline void write_epilogue(Writer& out, const Epilogue& epilogue, std::string_view spill) {
  define_epilogue(out, epilogue);
  // Unrolling overlaps the consumers' loads, unless the mending stands between them. Other compilers than NVIDIA's may
  // refuse it, with a warning.
  const int turns = epilogue.pass_rows * out.tile.columns / (out.kernel.store_width * out.tiling.threads);
  const bool many = out.target.ptx > 0 && turns >= 8 && !needs_mending(out);
  const bool by_elements = out.kernel.store_width == 1 && out.product.consumer_cost > plain_store;
  const std::string text = filled(epilogue_text, "row_threads", by_elements ? short_rows_text : whole_rows_text);
  out.write(filled(filled(text, "spill", spill), "drain", drain(out, total_text, many)));
}

/// Declares `thread`, and the local `memory` that the tiles and then the sums use.
inline void write_memory(Writer& out, int64_t bytes) {
  out.constants(
      {{"UNIT_ROWS", out.tile.unit_rows}, {"UNIT_COLUMNS", out.tile.unit_columns}, {"SLICES", out.tile.slices}});
  out.local_array("uint4", "memory", {ceil_div(bytes, 16)}, 128);
  out.write("const int thread = (int)(get_local_id(0) % THREADS);  // the range is worth knowing\n");
}

}  // namespace kiln::detail::product_text
