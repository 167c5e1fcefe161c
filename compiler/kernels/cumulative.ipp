// Lines too few to fill the device are cut into chunks. One launch then finds each chunk's total, and a second, of the
// same kernel, starts each chunk from the totals before it.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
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
// The total of the lanes before this one, and in `all` that of the whole team.
Total total_before(Total own, local Total* lanes, int lane, int team, Total* all) {
  lanes[lane] = own;
  for (int gap = 1; gap < team; gap *= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane >= gap) own = combine(lanes[lane - gap], own);
    barrier(CLK_LOCAL_MEM_FENCE);
    lanes[lane] = own;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  *all = lanes[team - 1];
  const Total before = lane > 0 ? lanes[lane - 1] : total_of(IDENTITY);
  barrier(CLK_LOCAL_MEM_FENCE);
  return before;
})";

// A team of work-items walks one chunk, a tile at a time. The lanes take turns in memory, and each takes ITEMS
// neighbours from the tile: an odd number, so that they hit different banks.
inline constexpr std::string_view team_kernel = R"((
    global const INPUT* restrict input, global RESULT* restrict result, global Total* totals, long only_totals,
    long n, long inner, long reverse, long chunks, long length, long teams, long team_size) {
  local VALUE tiles[GROUP * ITEMS];
  local Total all_lanes[GROUP];
  const int team = team_size, lane = get_local_id(0) & (team - 1);
  local VALUE* tile = tiles + (get_local_id(0) - lane) * ITEMS;
  local Total* lanes = all_lanes + (get_local_id(0) - lane);
  const long id = get_global_id(0) / team, column = id % inner, chunk = id / inner % chunks, outer = id / inner / chunks;
  const long count = id < teams ? min(length, n - chunk * length) : 0, step = reverse ? -inner : inner;
  const long first = (outer * n + (reverse ? n - 1 : 0)) * inner + column + chunk * length * step;

  Total own = total_of(IDENTITY), carry;
  if (only_totals) {
#pragma unroll 4
    for (long j = lane; j < count; j += team) own = combine(own, total_of(INPUT_LOAD(input, first + j * step)));
  } else if (id < teams) {
    for (long k = lane; k < chunk; k += team) own = combine(own, totals[id - (chunk - k) * inner]);
  }
  total_before(settle(own), lanes, lane, team, &carry);
  if (only_totals && id < teams && lane == 0) totals[id] = settle(carry);

  for (long begin = 0; begin < (only_totals ? 0 : length); begin += team * ITEMS) {
    const int left = min(count - begin, (long)GROUP * ITEMS);
    for (int k = 0; k < ITEMS; ++k) {
      const int j = k * team + lane;
      tile[j] = j < left ? INPUT_LOAD(input, first + (begin + j) * step) : IDENTITY;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    Total total = total_of(tile[lane * ITEMS]), all;
    for (int k = 1; k < ITEMS; ++k) total = combine(total, total_of(tile[lane * ITEMS + k]));
    total = combine(carry, total_before(total, lanes, lane, team, &all));
    carry = settle(combine(carry, all));
    for (int k = 0; k < ITEMS; ++k) {
      total = combine(total, total_of(tile[lane * ITEMS + k]));
      tile[lane * ITEMS + k] = value_of(total);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < ITEMS; ++k) {
      const int j = k * team + lane;
      if (j < left) RESULT_STORE(result, first + (begin + j) * step, tile[j]);
    }
  }
})";

inline constexpr int64_t items_per_lane = 11;

/// How the work is dealt out: to teams of `team` work-items or, if that is 0, to tasks of `span` lines.
struct Dealing {
  Size team = 0;
  int64_t span = 1;
  Size length = 1;  // of a chunk
};

inline int group_size(const Target& target) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(target.max_group_size, 128))));
}

inline int64_t root_of(int64_t size, int64_t divisor) {
  return static_cast<int64_t>(std::sqrt(static_cast<double>(std::max<int64_t>(size, 0)))) / divisor;
}

inline Dealing dealing_for(Size outer, Size n, Size inner, const Target& target) {
  if (target.gpu && inner < 16) {
    const Size team = power_above(lesser(ceil_div(n, items_per_lane), group_size(target)));
    const Size tile = team * items_per_lane, wanted = int64_t{8} * target.compute_units / (outer * inner);
    const Size chunks = n <= 4 * tile || wanted < 3 ? Size(1) : wanted;
    return {.team = team, .length = ceil_div(n, chunks * tile) * tile};
  }
  // Chunks read everything twice, so two gain nothing; and each adds up those before it, so they are few.
  const int64_t span = target.gpu || inner == 1 ? 1 : 256;
  const Size wanted =
      int64_t{target.compute_units} * (target.gpu ? hardware::resident_items : 1) / (outer * ceil_div(inner, span));
  const Size chunks = lesser(wanted, formula_of(root_of, n, target.gpu ? 2 : 64));
  return {.span = span, .length = chunks < 3 ? n : ceil_div(n, chunks)};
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
    const Dealing dealing = dealing_for(outer, n, inner, target);
    const Size chunks = ceil_div(n, dealing.length), walks = outer * chunks * ceil_div(inner, dealing.span);
    RoutinePlan plan;
    const RoutineArgument totals =
        add_scratch(plan, chunks > 1 ? outer * chunks * inner * totals_of(dtype).bytes() : Size());
    for (int64_t only_totals = chunks > 1 ? 1 : 0; only_totals >= 0; --only_totals) {
      std::vector arguments{input_argument(0), result_argument(0), totals};
      for (const Size size : {Size(only_totals), n, inner, Size(reverse_ ? 1 : 0), chunks, dealing.length}) {
        arguments.push_back(size_argument(size));
      }
      plan.launches.push_back(launch(dtype, dealing, std::move(arguments), walks, target));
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

  RoutineLaunch launch(DType dtype, const Dealing& dealing, std::vector<RoutineArgument> arguments, Size walks,
                       const Target& target) const {
    RoutineSource source = source_for(dtype, target);
    if (dealing.team == 0) {
      return source.define("SPAN", dealing.span)
          .launch_tasks(formatted("{}_serial_{}", name(), dtype), serial_kernel, std::move(arguments), walks);
    }
    arguments.insert(arguments.end(), {size_argument(walks), size_argument(dealing.team)});
    return source.define("ITEMS", items_per_lane)
        .declare(team_function, {"total_before"})
        .launch_groups(formatted("{}_team_{}", name(), dtype), team_kernel, std::move(arguments), group_size(target),
                       ceil_div(walks * dealing.team, group_size(target)));
  }

  Fold fold_;
  bool reverse_;
};

}  // namespace cumulating

KILN_INLINE std::shared_ptr<const Routine> cumulative_routine(Cumulative op, bool reverse) {
  return std::make_shared<cumulating::RunningTotal>(op, reverse);
}

}  // namespace kiln::detail
