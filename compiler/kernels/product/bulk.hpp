// wgmma for large products of plain matrices. One work-group stays on each compute unit and takes tile after tile, and
// its warps have a job each, so that neither the loads nor the consumers hold up the tensor cores:
//
//   the copier              the multipliers             the finishers
//   one work-item           a warp group for each unit  all other warps
//   starts bulk copies ---> a ring of stages ---> sums ---> spilled ---> the consumers
//   tile 3                  tile 2                      tile 1
//
// Each stage has two mbarriers, FULL and EMPTY. The spilled sums change hands at two named barriers. The multipliers
// need most of the registers, and take them from the others.
#pragma once

#include <algorithm>
#include <string>

#include "../../base/format.hpp"
#include "../../base/hardware.hpp"
#include "tensor_map.hpp"
#include "wgmma.hpp"

namespace kiln::detail::product_text {

inline constexpr std::string_view bulk_text = R"(
asm volatile("//maxnreg <registers>");
local char* const drafts = (local char*)(stages + STAGES * STAGE_SIZE);
local Spilled* const spilled = (local Spilled*)(drafts + 256);
const uint mbarriers = SHARED(spilled + PASS_ROWS * SPILL_PITCH);
if (thread < STAGES) mbarrier_start(FULL(thread), 1), mbarrier_start(EMPTY(thread), MULTIPLIERS / 32);
barrier(CLK_LOCAL_MEM_FENCE);
const int first_of_warp = product_from_lane(thread / 32, 0) * 32;  // the assembler then knows that its lanes agree
int stage = 0, parity = 0;
if (first_of_warp < MULTIPLIERS) {
  asm volatile("//sm_90a setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(MANY_REGISTERS) : "memory");
  <multiply>
} else {
  asm volatile("//sm_90a setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(FEW_REGISTERS) : "memory");
  if (first_of_warp == THREADS - 32) {
    <copy>
  } else {
    <finish>
  }
}
)";

/// Each work-group has two tensor maps in a variable of the program. Launches never overlap, since the queue is in
/// order.
inline constexpr std::string_view bulk_copy_text = R"(
ulong a_map;
asm volatile("{ .global .align 128 .b8 maps[%1]; cvta.global.u64 %0, maps; }" : "=l"(a_map) : "n"(256 * MOST_GROUPS));
a_map += 256 * get_group_id(0);
const ulong b_map = a_map + 128;
const uint a_draft = SHARED(drafts), b_draft = a_draft + 128;
<maps>
if (lane == 0) EACH_JOB {
  <tile>
#pragma unroll 1
  for (index term = first_term; term < end_term; term += DEPTH) {
    mbarrier_await(EMPTY(stage), parity ^ 1);
    mbarrier_expect(FULL(stage), STAGE_SIZE * sizeof(Element));
    <boxes>
    NEXT_STAGE;
  }
}
)";

inline constexpr std::string_view bulk_box_text = R"(
#pragma unroll
for (int line = 0; line < {}; line += {}) {{
  asm volatile("//sm_90a cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {{{}}}], [%2];"
               :: "r"(SHARED($_TILE(stage, line, 0))), "l"(@_map), "r"(FULL(stage)){} : "memory");
}}
)";

/// A step's instructions still run while the next step's are issued, so a stage is released a step late.
inline constexpr std::string_view bulk_multiply_text = R"(
EACH_JOB {
  <tile>
  <sums>
  int used = -1;
#pragma unroll 1
  for (index term = first_term; term < end_term; term += DEPTH) {
    mbarrier_await(FULL(stage), parity);
    <step>
    used = stage;
    NEXT_STAGE;
  }
  asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;" ::: "memory");
  <pin>
  RELEASE;
#pragma unroll
  for (int pass = 0; pass < ROWS; pass += PASS_ROWS) {
    HAND_OVER("sync", DRAINED);
    <spill>
    HAND_OVER("arrive", FILLED);
  }
}
)";

/// A unit has all the rows. Its places are constant steps from one, or the compiler would keep a register for each.
inline constexpr std::string_view bulk_spill_text = R"(
local float* const own = &SPILLED(0, pass + lane % 4 * 2, OWN_COLUMN(0));
#pragma unroll
for (int i = 0; i < BLOCKS * ROWS / 2; ++i) {
  const int row = i % (ROWS / 2) / 4 * 8 + i % 2, l = i / (ROWS / 2) * 2 + i / 2 % 2;
  if (IN_PASS(row)) own[(row - pass) * SPILL_PITCH + <column step>] = SUM(i);
}
)";

/// Where the consumers would round the sums first, they are spilled rounded, in half the room.
inline constexpr std::string_view bulk_rounded_spill_text = R"(
const uint own = SHARED(&SPILLED(0, pass + lane / 16 * 8 + lane % 8, unit_column + warp * 16 + (lane & 8)));
#pragma unroll
for (int i = 0; i < BLOCKS * ROWS / 2; i += 8) {
  const int row = i % (ROWS / 2) * 2, column = i / (ROWS / 2) * 64;
  uint pairs[4];
#pragma unroll
  for (int q = 0; q < 4; ++q) {
    asm("cvt.rn.<type>x2.f32 %0, %2, %1;" : "=r"(pairs[q]) : "f"(SUM((i + 2 * q))), "f"(SUM((i + 2 * q + 1))));
  }
  if (IN_PASS(row)) asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
      :: "r"(own + 2 * ((row - pass) * SPILL_PITCH + column)),
         "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]) : "memory");
}
)";

inline constexpr std::string_view bulk_finish_text = R"(
const int finisher = thread - MULTIPLIERS;
enum { FINISHERS = THREADS - 32 - MULTIPLIERS, ROW_THREADS = COLUMNS / STORE_WIDTH < 32 ? COLUMNS / STORE_WIDTH : 32 };
EACH_JOB {
  <tile>
#pragma unroll 1
  for (int pass = 0; pass < ROWS; pass += PASS_ROWS) {
    HAND_OVER("arrive", DRAINED);
    HAND_OVER("sync", FILLED);
    <drain>
  }
}
)";

/// The statements that make an operand's tensor map, and those that copy its tile to a stage.
struct BulkOperand {
  std::string map, boxes;
};

inline BulkOperand bulk_operand(Writer& out, const Factor& factor, bool along_terms) {
  const Matrix& matrix = factor.matrix;
  const int box = along_terms ? factor.lines : out.tiling.depth;  // in lines
  std::string axes, slots, coordinates;
  int count = 0;
  const auto add_axis = [&](std::string_view size, int in_box, Size stride, std::string_view coordinate) {
    axes += formatted("MAP_AXIS(@_draft, {}, {}, {});\n", count, size, in_box);
    if (count > 0) {
      axes += formatted("MAP_STRIDE(@_draft, {}, (ulong){} * sizeof(Element));\n", count - 1,
                        out.size(factor.own(formatted("@_pitch{}", count)), stride));
    }
    slots += formatted("{}%{}", count == 0 ? "" : ", ", 3 + count);
    coordinates += formatted(", \"r\"((int)({}))", coordinate);
    ++count;
  };
  if (along_terms) add_axis("k", out.tiling.depth, 1, "term");
  add_axis(factor.count, box, matrix.line[0].stride, factor.letter == 'a' ? "first_row + line" : "first_column + line");
  if (!along_terms) add_axis("k", out.tiling.depth, matrix.term[0].stride, "term");
  std::string rest = "batch";
  for (size_t i = matrix.batch.size(); i-- > 0;) {
    const Digit& digit = matrix.batch[i];
    const std::string size = out.size(factor.own(formatted("@_extent{}", i)), digit.size);
    if (digit.stride != 0) add_axis(size, 1, digit.stride, formatted("{} % {}", rest, size));
    rest += " / " + size;
  }
  return {factor.own(formatted("MAP_START(@_draft, {}, {}, sizeof(Element));\nMAP_SWIZZLE(@_draft);\n{}"
                               "MAP_FINISH(@_draft, @_map);\n",
                               factor.hole, count, axes)),
          factor.own(formatted(bulk_box_text, factor.lines, box, count, slots, coordinates)).substr(1)};
}

/// Declares the registers of a multiplier and of the others. Gives those that all start with.
inline int share_registers(Writer& out, int multipliers, Route route) {
  constexpr int granule = hardware::register_granule, fragments = 32;
  const int threads = out.tiling.threads, even = hardware::unit_registers / threads / granule * granule;
  const int sums = out.tile.unit_rows * out.tile.unit_columns / (4 * hardware::warp);
  const int many = std::max(
      even, sums + bulk_spare_registers + (route == Route::stage ? 0 : fragments * out.tile.unit_columns / 64));
  const int few = (even * threads - many * multipliers) / (threads - multipliers) / granule * granule;
  out.constants({{"MANY_REGISTERS", many}, {"FEW_REGISTERS", few}});
  return even;
}

inline std::string copier_text(Writer& out, const Pipeline& ring) {
  BulkOperand both;
  for (const Factor& factor : out.factors()) {
    define_stage_tile(out, ring, factor);
    const BulkOperand operand = bulk_operand(out, factor, runs_along_terms(factor.matrix));
    both.map += operand.map, both.boxes += operand.boxes;
  }
  return filled(filled(bulk_copy_text, "maps", both.map), "boxes", both.boxes);
}

inline std::string multiplier_text(const Writer& out, Route route) {
  const bool staged = route == Route::stage;
  std::string step = filled(replaced(wgmma_step_text, "<running>", "1"), "fragments", staged ? "" : wgmma_read_text);
  step = filled(filled(filled(step, "fetch", ""), "fetch columns", ""), "release", "if (burst == 0) RELEASE;");
  const std::string spill = out.product.rounded
                                ? for_tensor_type(out, bulk_rounded_spill_text)
                                : replaced(bulk_spill_text, "<column step>", staged ? "l / 2 * 64 + l % 2 * 8" : "l");
  const std::string text = filled(filled(bulk_multiply_text, "step", step), "sums", wgmma_sums_text);
  return filled(filled(text, "pin", wgmma_pin_text), "spill", spill);
}

inline std::string finisher_text(Writer& out) {
  constexpr int short_consumers = 16;  // in additions. Longer ones, unrolled, would need too many registers
  const int width = out.kernel.store_width;
  const std::string bits = formatted("*(local {}*)&SPILLED(0, pass + row, column)", vector_of("ushort", width));
  const std::string total =
      out.product.rounded ? formatted("Sums total = {};", widened(out, width, bits)) : std::string(total_text);
  const bool unrolled = out.product.consumer_cost <= short_consumers;
  return filled(bulk_finish_text, "drain", drain(out, total, unrolled, "finisher", "FINISHERS"));
}

inline void write_bulk(Writer& out) {
  const Tile& tile = out.tile;
  const auto [rows, columns] = out.factors();
  const bool rounded = out.product.rounded;
  const Route route =
      is_half(out.product.dtype) || runs_along_terms(columns.matrix) ? Route::stage : Route::stage_registers;
  // The multipliers wait while the finishers drain all passes but the last. A fifth stage is worth less than that.
  const int stages = rounded ? tile.stages : std::min(tile.stages, 4);
  const Pipeline ring{.stage_tiles = {swizzled(out, rows),
                                      route == Route::stage ? swizzled(out, columns) : swizzled_by_terms(out, columns)},
                      .element = tensor_element(out),
                      .asynchronous = true,
                      .stages = stages,
                      .ahead = stages};
  const int64_t taken = 1024 + ring.bytes(out) + 256 + 16 * stages;  // with alignment, drafts and mbarriers
  const Epilogue epilogue = plan_epilogue(out, bulk_local_bytes - taken, rounded ? 8 : 4, rounded ? 2 : 4);
  const int multipliers = tile.rows / tile.unit_rows * (tile.columns / tile.unit_columns) * 4 * hardware::warp;
  out.helper(tensor_map_helper);
  out.helper(lane_helper);
  out.kernel.form.bound_to_launch = true;
  out.kernel.form.group = {};  // EACH_JOB has a `job` of its own
  out.size("jobs", out.kernel.groups);
  out.kernel.groups = lesser(out.kernel.groups, out.target.compute_units);

  write_memory(out, taken + epilogue.bytes);
  out.constants({{"STAGES", ring.stages}, {"STAGE_SIZE", ring.stage_size()}, {"MULTIPLIERS", multipliers}});
  out.constants({{"MOST_GROUPS", out.target.compute_units}, {"DRAINED", 1}, {"FILLED", 2}});
  const int registers = share_registers(out, multipliers, route);
  write_warp_groups(out, ring, route, route == Route::stage ? 1 : 2);
  if (route == Route::stage_registers) {
    // A work-item takes adjacent columns, and its neighbours those that the swizzle has put in other banks.
    out.define("SPREAD(c)", "((c) & ~20 | (c) >> 2 & 4 | (c) << 2 & 16)");
    out.define("OWN_COLUMN(l)", "(unit_column + SPREAD((warp * 8 + lane / 4) * 2 * BLOCKS) + (l))");
  }
  define_epilogue(out, epilogue);
  out.write(formatted("typedef {} Spilled;", rounded ? "ushort" : "float"));
  out.write("\n");
  out.define("EACH_JOB", "_Pragma(\"unroll 1\") for (index job = get_group_id(0); job < jobs; job += MOST_GROUPS)");
  out.define("FULL(s)", "(mbarriers + 16 * (s))");
  out.define("EMPTY(s)", "(FULL(s) + 8)");
  out.define("NEXT_STAGE", "if (++stage == STAGES) stage = 0, parity ^= 1");
  out.define("RELEASE", "if (used >= 0 && lane == 0) mbarrier_arrive(EMPTY(used))");
  out.define("HAND_OVER(how, at)",
             R"(asm volatile("barrier." how " %0, %1;" :: "n"(at), "n"(THREADS - 32) : "memory"))");

  const std::string copy = copier_text(out, ring), finish = finisher_text(out);
  std::string text = replaced(bulk_text, "<registers>", std::to_string(registers));
  text = filled(filled(filled(text, "multiply", multiplier_text(out, route)), "copy", copy), "finish", finish);
  out.write(filled(text, "tile", out.for_tile));
}

}  // namespace kiln::detail::product_text
