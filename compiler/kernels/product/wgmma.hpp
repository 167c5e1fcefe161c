// Tensor cores, four warps at a time: Hopper's wgmma, which runs while the warps fetch the next tiles.
//
// One instruction multiplies 64 columns by all the rows of a unit, reading local memory by itself. It wants rows of 128
// bytes there, whose 16-byte pieces are shuffled by the number of the row:
//
//   row 0  [0][1][2][3][4][5][6][7]      a row holds one line's terms, or one term of 64 lines
//   row 1  [1][0][3][2][5][4][7][6]
//   row 2  [2][3][0][1][6][7][4][5]
//
// For tf32 only the first way exists. But the columns' operand may also come from registers: see Route.
//
// The driver's compiler refuses wgmma. Each instruction is a comment, which the runtime uncovers in the PTX.
#pragma once

#include <bit>

#include "../../base/format.hpp"
#include "pipeline.hpp"
#include "ptx.hpp"

namespace kiln::detail::product_text {

/// How the columns' operand reaches the tensor cores.
enum class Route : uint8_t {
  stage,            // they read it in the stage
  stage_registers,  // it is staged as it lies, and the work-items read their fragments from there
  registers,        // it has no runs, like the patches of a convolution, so they read them straight from global memory
};

inline constexpr std::string_view wgmma_setup_text = R"(
enum { ACROSS = COLUMNS / UNIT_COLUMNS, BLOCKS = UNIT_COLUMNS / 64, BLOCK_TERMS = 32 / sizeof(Element) };
local Element* const stages = (local Element*)((local char*)memory + (-SHARED(memory) & 1023));
const int lane = thread % 32, warp = thread / 32 % 4;
const int unit_row = thread / 128 / ACROSS * UNIT_ROWS, unit_column = thread / 128 % ACROSS * UNIT_COLUMNS;
)";

inline constexpr std::string_view wgmma_sums_text = R"(
float sums[BLOCKS][UNIT_ROWS / 2];
#pragma unroll
for (int i = 0; i < BLOCKS * UNIT_ROWS / 2; ++i) SUM(i) = 0;
<pin>
)";

/// Keeps the compiler from moving the sums while the tensor cores own them.
inline constexpr std::string_view wgmma_pin_text = R"(
#pragma unroll
for (int i = 0; i < BLOCKS * UNIT_ROWS / 2; ++i) asm volatile("" : "+f"(SUM(i)) :: "memory");
)";

/// A step is issued in bursts. With two of them, one keeps the tensor cores busy while the other's fragments are read.
inline constexpr std::string_view wgmma_step_text = R"(
#pragma unroll
for (int burst = 0; burst < BURSTS; ++burst) {
  <fragments>
  asm volatile("//sm_90a wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int t = 0; t < BURST_TERMS / BLOCK_TERMS; ++t) {
#pragma unroll
    for (int c = 0; c < BLOCKS; ++c) WGMMA(sums[c], c, t);
  }
  asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" ::: "memory");
  if (burst == 0) {
    <fetch>
  }
  if (burst == BURSTS - 1) {
    <fetch columns>
  }
  asm volatile("//sm_90a wgmma.wait_group.sync.aligned <running>;" ::: "memory");
  <release>
}
)";

inline constexpr std::string_view wgmma_read_text = R"(
uint fragments[BURST_TERMS / 4][2 * BLOCKS] __attribute__((aligned(16)));
#pragma unroll
for (int t = 0; t < BURST_TERMS / 4; ++t) {
  *(Fragments*)fragments[t] = *(local Fragments*)B_TILE(stage, OWN_COLUMN(0), burst * BURST_TERMS + 4 * t + lane % 4);
#pragma unroll
  for (int l = 0; l < 2 * BLOCKS; ++l) asm volatile("" : "+r"(fragments[t][l]) :: "memory");
}
)";

/// The mask changes no sum. It has the fragments copied, so that the next ones can arrive while these are in use.
inline constexpr std::string_view wgmma_take_over_text = R"(
uint fragments[BURST_TERMS / 4][2 * BLOCKS];
#pragma unroll
for (int t = 0; t < BURST_TERMS / 4; ++t) {
#pragma unroll
  for (int l = 0; l < 2 * BLOCKS; ++l) {
    const float* run = (float*)&b_held[l / B_LINE_WIDTH][burst * BURST_TERMS / 4 + t];
    fragments[t][l] = as_uint(run[l % B_LINE_WIDTH]) & 0xffffe000;
    asm volatile("" : "+r"(fragments[t][l]) :: "memory");
  }
}
)";

/// A pass has whole eights of rows. An address for each sum would take the driver's compiler a sixth longer.
inline constexpr std::string_view wgmma_spill_text = R"(
#pragma unroll
for (int l = 0; l < 2 * BLOCKS; ++l) {
  local Sum* const own = &SPILLED(0, unit_row + lane % 4 * 2, OWN_COLUMN(l));
#pragma unroll
  for (int r = 0; r < UNIT_ROWS; r += 8) {
    if (!IN_PASS(unit_row + r)) continue;
    own[r * SPILL_PITCH] = sums[l / 2][r / 2 + l % 2 * 2];
    own[(r + 1) * SPILL_PITCH] = sums[l / 2][r / 2 + l % 2 * 2 + 1];
  }
}
)";

inline constexpr std::string_view lane_helper = R"(int product_from_lane(int value, int lane) {
  asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(lane));
  return value;
}
)";

/// A row has as many lines as a stage has terms.
inline StageTile swizzled_by_terms(const Writer& out, const Factor& factor) {
  const int row = out.tiling.depth;
  return {false, factor.lines * row,
          formatted("((line) >> {0}) * {1} * DEPTH + (term) * {1} + (((line) & {2}) ^ ((term) & 7) * {3})",
                    std::countr_zero(static_cast<unsigned>(row)), row, row - 1, row / 8)};
}

inline StageTile swizzled(const Writer& out, const Factor& factor) {
  const int depth = out.tiling.depth;
  if (is_half(out.product.dtype) && !runs_along_terms(factor.matrix) && factor.unit_lines % 64 == 0)
    return swizzled_by_terms(out, factor);
  return {true, factor.lines * depth, formatted("(line) * DEPTH + ((term) ^ ((line) & 7) * {})", depth / 8)};
}

/// Defines WGMMA(d, c, t), which adds block t of the burst's terms to block c of the unit's columns.
inline void define_wgmma(Writer& out, const Pipeline& pipeline, Route route) {
  const auto& [rows, columns] = pipeline.stage_tiles;
  const int count = out.tile.unit_rows / 2;
  std::string slots, sums;
  for (int i = 0; i < count; ++i) {
    slots += formatted("{}%{}", i == 0 ? "" : i % 16 == 0 ? ", \" \\\n  \"" : ", ", i);
    sums += formatted("{}\"+f\"(d[{}])", i == 0 ? "" : i % 8 == 0 ? ", \\\n    " : ", ", i);
  }
  std::string rest = formatted("%{}, %{}, 1, 1, 1", count + 1, count);
  std::string operand = R"("l"(DESCRIPTOR(B_TILE(stage, unit_column + 64 * c, BLOCK_START(t)))))";
  if (route != Route::stage) {
    rest = formatted("{{%{}, %{}, %{}, %{}}}, %{}, 1, 1, 1", count + 1, count + 2, count + 3, count + 4, count);
    operand = R"("r"(fragments[2 * t][2 * c]), "r"(fragments[2 * t][2 * c + 1]), \
    "r"(fragments[2 * t + 1][2 * c]), "r"(fragments[2 * t + 1][2 * c + 1]))";
  } else if (is_half(out.product.dtype)) {
    rest += formatted(", {:d}, {:d}", !columns->along_terms, !rows->along_terms);
  }
  out.define("BLOCK_START(t)", "(burst * BURST_TERMS + t * BLOCK_TERMS)");
  // The fields: the address, 8192 bytes to the next 64 lines, 1024 bytes to the next 8 rows, and the way of shuffling.
  out.define("DESCRIPTOR(p)", "upsample(1u << 30 | 1024 >> 4, 8192 >> 4 << 16 | (SHARED(p) >> 4 & 0x3fff))");
  out.define("WGMMA(d, c, t)", for_tensor_type(out, formatted(R"(asm volatile( \
  "//sm_90a wgmma.mma_async.sync.aligned.m64n{}k<terms>.f32.<type>.<type> {{" \
  "{}}}, {};" \
  : {} \
  : "l"(DESCRIPTOR(A_TILE(stage, unit_row, BLOCK_START(t)))), \
    {} : "memory"))",
                                                              out.tile.unit_rows, slots, rest, sums, operand)));
}

/// Has each work-item read its own fragments of the columns' operand, a step before their use. Gives the fetch.
inline std::string write_unstaged_columns(Writer& out, const Factor& factor) {
  const int lines = factor.unit_lines / 32, width = factor.widest_run(false, lines);
  const Fetch fetch{
      {width, lines / width, 8 * width, formatted("unit_column + warp * {} + lane / 4 * {}", 8 * lines, width)},
      {1, out.tiling.depth / 4, 4, "lane % 4"}};
  write_fetch(out, factor, fetch, {"float"});
  out.define("OWN_COLUMN(l)", "(b_own_line + (l) / B_LINE_WIDTH * B_LINE_STEP + (l) % B_LINE_WIDTH)");
  const Matrix& matrix = factor.matrix;
  const bool trades = matrix.term.size() > 1;
  if (trades) {
    // A step has as many terms as a warp has lanes, so each works out one Place, and they trade.
    out.helper(lane_helper);
    const auto traded = [](bool used, std::string_view field) {
      return used ? formatted("FROM_LANE(own_place.{}, b_own_term + 4 * t)", field) : "0";
    };
    out.define("FROM_LANE(v, l)",
               "(sizeof(index) == 4 ? product_from_lane(v, l) : upsample(product_from_lane((long)(v) >> 32, l), "
               "(uint)product_from_lane(v, l)))");
    out.define("TRADED_PLACE",
               formatted("((Place){{{}, {}, {}}})", traded(true, "at"),
                         traded(has_borders(matrix) && !has_masks(matrix), "y"), traded(has_borders(matrix), "x")));
    out.write("Place own_place;\n");
  }
  const auto fetch_from = [&](std::string_view first) {
    if (!trades) return factor.own(fetch_and_hold(out, factor, fetch, {first}));
    return formatted("\nown_place = B_TERM({} + lane);", first) +
           factor.own(fetch_and_hold(out, factor, fetch, {first, "TRADED_PLACE"}));
  };
  out.write("B_Run b_held[B_LINE_RUNS][B_TERM_RUNS];" + fetch_from("first_term"));
  return fetch_from("fetched_term - (AHEAD - 1) * DEPTH");
}

inline Route route_of(const Writer& out, const Factor& columns) {
  if (is_half(out.product.dtype)) return Route::stage;
  const bool along_terms = runs_along_terms(columns.matrix);
  if (columns.array.stored != f32 || columns.widest_run(along_terms, 4) < 4) return Route::registers;
  return along_terms ? Route::stage : Route::stage_registers;
}

/// Defines what the steps and the spill need, but for the tiles and for columns that go through registers.
inline void write_warp_groups(Writer& out, const Pipeline& pipeline, Route route, int bursts) {
  out.kernel.form.source.needs_sm_90a = true;
  out.constants({{"BURSTS", bursts}, {"BURST_TERMS", out.tiling.depth / bursts}});
  define_wgmma(out, pipeline, route);
  out.define("SUM(i)", "sums[i / (UNIT_ROWS / 2)][i % (UNIT_ROWS / 2)]");
  out.write(formatted("typedef {} Element;", pipeline.element.type));
  out.write(wgmma_setup_text);
  if (route == Route::stage)
    out.define("OWN_COLUMN(l)", "(unit_column + (l) / 2 * 64 + warp * 16 + (l) % 2 * 8 + lane / 4)");
  if (route == Route::stage_registers) out.write(formatted("typedef uint{} Fragments;\n", out.tile.unit_columns / 32));
}

inline void write_wgmma(Writer& out) {
  const auto [rows, columns] = out.factors();
  const Route route = route_of(out, columns);
  // With stages to spare, a step's instructions may still run while the next step's are issued. Where only the rows are
  // staged, there is room for one more.
  const int stages = route == Route::registers ? std::max(out.tile.stages, 4) : out.tile.stages;
  const int running = stages > 3 ? 1 : 0, bursts = route == Route::stage ? 1 : 1 + running;
  Pipeline pipeline{.stage_tiles = {swizzled(out, rows), std::nullopt},
                    .element = tensor_element(out),
                    .asynchronous = true,
                    .stages = stages,
                    .ahead = stages - 1 - running,
                    .await = "\nasm volatile(\"fence.proxy.async.shared::cta;\" ::: \"memory\");"};
  if (route == Route::stage) pipeline.stage_tiles[1] = swizzled(out, columns);
  if (route == Route::stage_registers) pipeline.stage_tiles[1] = by_terms(out, columns.lines + 8);
  const int64_t room = int64_t{out.tile.stages} * (rows.lines + columns.lines) * 128;
  const Epilogue epilogue = plan_epilogue(out, std::max(pipeline.bytes(out), room / 2), 4);
  write_memory(out, std::max(pipeline.bytes(out) + 1024, epilogue.bytes));
  write_warp_groups(out, pipeline, route, bursts);
  out.write(filled(wgmma_sums_text, "pin", wgmma_pin_text));

  std::string_view fragments;
  std::string fetch;
  if (route == Route::stage_registers) {
    // Any column may stand for any other, so a work-item takes adjacent ones.
    out.define("OWN_COLUMN(l)", "(unit_column + (warp * 8 + lane / 4) * 2 * BLOCKS + (l))");
    fragments = wgmma_read_text;
  } else if (route == Route::registers) {
    fetch = write_unstaged_columns(out, columns);
    fragments = wgmma_take_over_text;
  }
  pipeline.step = filled(filled(wgmma_step_text, "fragments", fragments), "fetch columns", fetch);
  pipeline.step = replaced(filled(pipeline.step, "release", ""), "<running>", std::to_string(running));
  write_pipeline(out, pipeline);
  out.write(R"(asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;" ::: "memory");)");
  out.write(wgmma_pin_text);
  write_epilogue(out, epilogue, wgmma_spill_text);
}

}  // namespace kiln::detail::product_text
