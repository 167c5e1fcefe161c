// Lines too few to fill the device are cut into chunks. One launch then finds each chunk's total, and a second, of the
// same kernel, starts each chunk from the totals before it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "../base/source_text.hpp"
#include "cumulative.hpp"
#include "routine_source.hpp"
#include "totals.hpp"

namespace kiln::detail {
namespace cumulating {

// A task walks one chunk of SPAN adjacent lines.
inline constexpr std::string_view serial_kernel = R"((
    global const INPUT* restrict input, global RESULT* restrict result, global Total* totals, long only_totals,
    long n, long inner, long reverse, long chunks, long length) {
  const long spans = (inner + SPAN - 1) / SPAN, step = reverse ? -inner : inner;
  FOR_EACH_TASK(task) {
    const long column = task % spans * SPAN, chunk = task / spans % chunks, outer = task / spans / chunks;
    const long first = (outer * n + (reverse ? n - 1 : 0)) * inner + column, end = min((chunk + 1) * length, n);
    const int count = SPAN == 1 ? 1 : min((long)SPAN, inner - column);
    const long first_total = outer * chunks * inner + column;
    Total total[SPAN];
    for (int c = 0; c < count; ++c) total[c] = total_of(IDENTITY);
    for (long k = 0; k < (only_totals ? 0 : chunk); ++k) {
      for (int c = 0; c < count; ++c) total[c] = combine(total[c], totals[first_total + k * inner + c]);
    }
    for (long begin = chunk * length; begin < end; begin += 256) {
      for (long j = begin; j < min(begin + 256, end); ++j) {
        for (int c = 0; c < count; ++c) {
          total[c] = combine(total[c], total_of(INPUT_LOAD(input, first + j * step + c)));
          if (!only_totals) RESULT_STORE(result, first + j * step + c, value_of(total[c]));
        }
      }
      for (int c = 0; c < count; ++c) total[c] = settle(total[c]);
    }
    for (int c = 0; c < (only_totals ? count : 0); ++c) totals[first_total + chunk * inner + c] = total[c];
  }
})";

inline constexpr std::string_view team_function = R"(
// The total of the lanes before this one, and in `all` that of the whole team. Its members are `step` apart. `lanes`
// has two halves, which take turns.
Total total_before(Total own, local Total* lanes, int lane, int team, int step, Total* all) {
  const int group = get_local_size(0);
  int me = get_local_id(0);
  const int last = min((team - 1 - lane) * step, group - 1 - me);
  lanes[me] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int gap = 1; gap < team; gap *= 2) {
    if (lane >= gap) own = combine(lanes[me - gap * step], own);
    me ^= group;
    lanes[me] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  *all = lanes[me + last];
  return lane > 0 ? lanes[me - step] : total_of(IDENTITY);
})";

// A work-group walks one chunk of some adjacent lines a tile at a time, or takes several layers of short lines whole.
// It moves a tile in the order of memory. Each line has a team, whose lanes take ITEMS neighbours each: an odd number,
// so that they hit different banks, as layers do by their padding.
inline constexpr std::string_view team_kernel = R"((
    global const INPUT* restrict input, global RESULT* restrict result, global Total* totals, long only_totals,
    long n, long inner, long reverse, long chunks, long length, long outers, long tile_layers, long tile_columns,
    long team_size) {
  local VALUE tile[GROUP * ITEMS + GROUP * ITEMS / 32];
  local Total lanes[2 * GROUP];
  const int me = get_local_id(0), columns = tile_columns, team = team_size, at_once = GROUP / columns;
  const uint column_tiles = (inner + columns - 1) / columns, walk = get_group_id(0) / column_tiles;
  const long column = get_group_id(0) % column_tiles * columns + me % columns, chunk = walk % (uint)chunks;
  const long outer = walk / (uint)chunks * tile_layers, end = min((chunk + 1) * length, n);
  const int layers = min(outers - outer, tile_layers), layer = me / columns / team;
  const bool moves = me < at_once * columns && column < inner, sums = moves && layer < layers;
  const int lane = layer < tile_layers ? me / columns % team : 0;
  const STEP jump = at_once * inner;
  totals += outer * chunks * inner + column;

  Total own = total_of(IDENTITY), carry;
  for (long begin = chunk * length; begin < (only_totals ? end : 0); begin += team * ITEMS) {
    LOAD_TILE
    EACH(k, ITEMS) own = combine(own, total_of(held[k]));
  }
  for (long k = lane; k < (sums && !only_totals ? chunk : 0); k += team) own = combine(own, totals[k * inner]);
  total_before(settle(own), lanes, chunks > 1 ? lane : 0, chunks > 1 ? team : 1, columns, &carry);
  if (only_totals && sums && lane == 0) totals[chunk * inner] = settle(carry);

  for (long begin = chunk * length; begin < (only_totals ? 0 : end); begin += team * ITEMS) {
    LOAD_TILE
    EACH(k, ITEMS) if (k * at_once < left) tile[PADDED(me + k * at_once * columns)] = held[k];
    barrier(CLK_LOCAL_MEM_FENCE);
    const int count = sums ? rows - lane * ITEMS : 0, step = reverse ? -columns : columns;
    const int start = (layer * rows + (reverse ? count - 1 : lane * ITEMS)) * columns + me % columns;
    Total total = total_of(IDENTITY), all;
    EACH(k, ITEMS) if (k < count) total = combine(total, total_of(tile[PADDED(start + k * step)]));
    total = combine(carry, total_before(total, lanes, lane, team, columns, &all));
    carry = settle(combine(carry, all));
    EACH(k, ITEMS) if (k < count) {
      total = combine(total, total_of(tile[PADDED(start + k * step)]));
      tile[PADDED(start + k * step)] = value_of(total);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(k, ITEMS) {
      const VALUE value = tile[PADDED(me + k * at_once * columns)];
      if (k * at_once < left) RESULT_STORE(result + first, (long)k * jump, value);
    }
  }
})";

inline constexpr std::string_view load_tile = R"(\
  const int rows = min(end - begin, (long)team * ITEMS), left = moves ? layers * rows - me / columns : 0; \
  const long first = (outer * n + (reverse ? n - begin - rows : begin) + me / columns) * inner + column; \
  VALUE held[ITEMS]; \
  EACH(k, ITEMS) held[k] = k * at_once < left ? INPUT_LOAD(input + first, (long)k * jump) : IDENTITY;)";

// Lines of whole vectors along memory need no tile: a lane moves its own VECTORS, of 4 neighbours each. A work-group
// has several teams if the lines are short, and all of them take as many turns.
inline constexpr std::string_view vectors_kernel = R"((
    global const INPUT* restrict input, global RESULT* restrict result, global Total* totals, long only_totals,
    long n, long chunks, long length, long walks, long team_size) {
  local Total lanes[2 * GROUP];
  const uint me = get_local_id(0), team = team_size, teams = GROUP / team, lane = me < teams * team ? me % team : 0;
  const long walk = (long)get_group_id(0) * teams + me / team, line = chunks > 1 ? walk / chunks : walk;
  const long chunk = walk - line * chunks, begin = chunk * length + lane * 4 * VECTORS;
  const long end = me < teams * team && walk < walks ? min((chunk + 1) * length, n) : 0;
  input += line * n, result += line * n, totals += line * chunks;

  Total carry = total_of(IDENTITY);
  if (chunks > 1) {
    Total own = carry;
    for (long first = begin; first < (only_totals ? end : 0); first += team * 4 * VECTORS) {
      LOAD_VECTORS
      EACH(k, 4 * VECTORS) own = combine(own, total_of(held[k]));
    }
    for (long k = lane; k < (end > 0 && !only_totals ? chunk : 0); k += team) own = combine(own, totals[k]);
    total_before(settle(own), lanes, lane, team, 1, &carry);
    if (only_totals && end > 0 && lane == 0) totals[chunk] = settle(carry);
  }
  for (long done = 0; done < (only_totals ? 0 : length); done += team * 4 * VECTORS) {
    const long first = begin + done;
    LOAD_VECTORS
    Total total = total_of(held[0]), all;
    EACH(k, 4 * VECTORS - 1) total = combine(total, total_of(held[k + 1]));
    barrier(CLK_LOCAL_MEM_FENCE);
    total = combine(carry, total_before(total, lanes, lane, team, 1, &all));
    carry = settle(combine(carry, all));
    EACH(v, VECTORS) {
      union { RESULT of[4]; RESULT_VECTOR whole; } run;
      EACH(k, 4) {
        total = combine(total, total_of(held[4 * v + k]));
        const VALUE value = value_of(total);
        MADE_STORE(run.of, REVERSE ? 3 - k : k, value);
      }
      if (first + 4 * v < end) *(global RESULT_VECTOR*)(result + PLACE(first + 4 * v)) = run.whole;
    }
  }
})";

inline constexpr std::string_view load_vectors = R"(\
  union { INPUT of[4]; INPUT_VECTOR whole; } runs[VECTORS]; \
  VALUE held[4 * VECTORS]; \
  EACH(v, VECTORS) \
    runs[v].whole = first + 4 * v < end ? *(global const INPUT_VECTOR*)(input + PLACE(first + 4 * v)) : (INPUT_VECTOR)0; \
  EACH(k, 4 * VECTORS) \
    held[k] = first + k / 4 * 4 < end ? HELD_LOAD(runs[k / 4].of, REVERSE ? 3 - k % 4 : k % 4) : IDENTITY;)";

inline constexpr int64_t items_per_lane = 11;

/// For f32 and for halves, a sector's worth. More were slower on an H200.
inline int vectors_per_lane(DType dtype) { return size_of(dtype) <= 2 ? 4 : 2; }

/// How the work is dealt out: to tasks of `columns` lines or, on a GPU, to work-groups with a `team` for each line.
struct Dealing {
  Size columns = 1, layers = 1, team = 0;
  Size length = 1;  // of a chunk
  bool in_vectors = false;
};

inline int group_size(const Target& target) { return team_size(2 * hardware::warp, target); }

inline int64_t root_of(int64_t size, int64_t divisor) {
  return static_cast<int64_t>(std::sqrt(static_cast<double>(std::max<int64_t>(size, 0)))) / divisor;
}

inline Dealing to_teams(Size outer, Size n, Size inner, const Target& target) {
  const int group = group_size(target);
  const Size lanes = ceil_div(n, items_per_lane), groups = int64_t{8} * target.compute_units;
  // As many columns as leave room for their lines, but whole sectors.
  const Size widest = power_below(lesser(greater(group / lanes, 8), group));
  const Size columns = inner <= lesser(2 * widest, group) ? inner : widest, team = lesser(lanes, group / columns);
  const Size layers = columns == inner ? group / (columns * team) : Size(1), tile = team * items_per_lane;
  const Size wanted = groups / (outer * ceil_div(inner, columns));
  const Size chunks = n <= 4 * tile || wanted < 3 ? Size(1) : wanted;
  return {columns, layers, team, ceil_div(n, chunks * tile) * tile};
}

inline Dealing to_vectors(Size outer, Size n, DType dtype, const Target& target) {
  const int each = 4 * vectors_per_lane(dtype), group = group_size(target);
  const Size team = lesser(ceil_div(n, each), group), tile = team * each;
  const Size wanted = int64_t{hardware::resident_items} / group * target.compute_units / outer;
  const Size chunks = n <= 4 * tile || wanted < 3 ? Size(1) : wanted;
  return {.team = team, .length = ceil_div(n, chunks * tile) * tile, .in_vectors = true};
}

// Chunks read everything twice, so two gain nothing; and each adds up those before it, so they are few.
inline Dealing dealing_for(Size outer, Size n, Size inner, DType dtype, const Target& target) {
  if (target.gpu && inner == 1 && outer * n >= hardware::filling(target) && n % 4 == 0)
    return to_vectors(outer, n, dtype, target);
  if (target.gpu && (inner < 16 || outer * inner < 4 * target.compute_units)) return to_teams(outer, n, inner, target);
  const int64_t span = target.gpu || inner == 1 ? 1 : 256;
  const Size wanted =
      int64_t{target.compute_units} * (target.gpu ? hardware::resident_items : 1) / (outer * ceil_div(inner, span));
  const Size chunks = lesser(wanted, formula_of(root_of, n, target.gpu ? 2 : 64));
  return {.columns = span, .length = chunks < 3 ? n : ceil_div(n, chunks)};
}

struct Fold {
  std::string_view name;
  Op op;
};

/// In the order of Cumulative.
inline constexpr std::array<Fold, 4> folds{
    {{"cumsum", Op::add}, {"cumprod", Op::multiply}, {"cummax", Op::maximum}, {"cummin", Op::minimum}}};

class RunningTotal final : public Routine {
 public:
  RunningTotal(Cumulative op, bool reverse) : fold_(folds[static_cast<size_t>(op)]), reverse_(reverse) {}

  std::string key() const override { return formatted("{}{}", name(), reverse_ ? " reversed" : ""); }
  bool works_on_rows() const override { return true; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& /*results*/,
                   const Target& target) const override {
    const auto& [shape, dtype] = inputs[0];
    if (shape.elements() == 0) return {};
    const Size outer = shape[0], n = shape[1], inner = shape[2];
    const Dealing dealing = dealing_for(outer, n, inner, dtype, target);
    const Size chunks = ceil_div(n, dealing.length);
    const Size walks = ceil_div(outer, dealing.layers) * chunks * ceil_div(inner, dealing.columns);
    RoutinePlan plan;
    const RoutineArgument totals =
        add_scratch(plan, chunks > 1 ? outer * chunks * inner * totals_of(dtype).bytes() : Size());
    for (int64_t only_totals = chunks > 1 ? 1 : 0; only_totals >= 0; --only_totals) {
      const std::vector first = with_sizes({input_argument(0), result_argument(0), totals}, {only_totals, n});
      plan.launches.push_back(
          dealing.in_vectors
              ? launch_vectors(dtype, dealing.team, with_sizes(first, {chunks, dealing.length}), walks, target)
              : launch(dtype, dealing, with_sizes(first, {inner, reverse_ ? 1 : 0, chunks, dealing.length}), outer,
                       inner, walks, target));
    }
    return plan;
  }

 private:
  std::string_view name() const { return fold_.name; }

  Totals totals_of(DType dtype) const {
    const bool widens = !is_float(dtype) && (fold_.op == Op::add || fold_.op == Op::multiply);
    return {.op = fold_.op, .dtype = widens ? u64 : dtype, .compensated = true};
  }

  RoutineSource source_for(DType dtype, const Target& target) const {
    const Totals totals = totals_of(dtype);
    RoutineSource source("cumulative", formatted("{}(input)", name()), target);
    totals.declare_in(source.define_element("INPUT", dtype).define_element("RESULT", totals.dtype));
    return source;
  }

  RoutineLaunch launch(DType dtype, const Dealing& dealing, std::vector<RoutineArgument> arguments, Size outer,
                       Size inner, Size walks, const Target& target) const {
    RoutineSource source = source_for(dtype, target);
    if (dealing.team == 0) {
      return source.define("SPAN", dealing.columns)
          .launch_tasks(formatted("{}_serial_{}", name(), dtype), serial_kernel, std::move(arguments), walks);
    }
    source.define("ITEMS", items_per_lane)
        .define("PADDED(i)", dealing.layers > 1 ? "((i) + ((i) >> 5))" : "(i)")
        .define_each();
    source.define("LOAD_TILE", load_tile).define("STEP", inner * group_size(target) <= INT32_MAX ? "int" : "long");
    return source.declare(team_function, {"total_before"})
        .launch_groups(formatted("{}_team_{}", name(), dtype), team_kernel,
                       with_sizes(std::move(arguments), {outer, dealing.layers, dealing.columns, dealing.team}),
                       group_size(target), walks);
  }

  RoutineLaunch launch_vectors(DType dtype, Size team, std::vector<RoutineArgument> arguments, Size walks,
                               const Target& target) const {
    const DType made = totals_of(dtype).dtype;
    RoutineSource source = source_for(dtype, target);
    source.define_element("HELD", dtype, "private").define("INPUT_VECTOR", vector_of(row_of(dtype).stored, 4));
    source.define_element("MADE", made, "private").define("RESULT_VECTOR", vector_of(row_of(made).stored, 4));
    source.define("VECTORS", vectors_per_lane(dtype)).define("REVERSE", reverse_).define_each();
    source.define("PLACE(j)", "(REVERSE ? n - 4 - (j) : (j))").define("LOAD_VECTORS", load_vectors);
    return source.declare(team_function, {"total_before"})
        .launch_groups(formatted("{}_vectors_{}", name(), dtype), vectors_kernel,
                       with_sizes(std::move(arguments), {walks, team}), group_size(target),
                       ceil_div(walks, group_size(target) / team));
  }

  Fold fold_;
  bool reverse_;
};

}  // namespace cumulating

KILN_INLINE std::shared_ptr<const Routine> cumulative_routine(Cumulative op, bool reverse) {
  return std::make_shared<cumulating::RunningTotal>(op, reverse);
}

}  // namespace kiln::detail
