// The updates become fixed-point numbers, which integer atomics add in global memory.
//
// Mostly the words reach from the greatest of all updates to the last bit of the least, and the sums are exact. If not,
// each place gets the top of its own updates, and together they lose less than the last bit of the greatest.
//
//   prepare   clears the sums, and surveys the exponents
//   tops      finds each place's top, or ends at once
//   add       adds neighbours with equal indices in registers, then the places that a work-group meets first in local
//             memory, and the rest in global memory. Sorted indices, and few or popular bins, seldom get there
//   finish    adds each sum to its place
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "fixed_point.hpp"
#include "scatter_sums.hpp"

namespace kiln::detail::scattering {
namespace integer_sums {

// A survey has the greatest exponent, and the complement of the least.
inline constexpr std::string_view survey_functions = R"(
void pool(local uint* pooled, uint2 own) {
  if (get_local_id(0) == 0) pooled[0] = pooled[1] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (own.x > 0) atomic_max(pooled, own.x);
  if (own.y > 0) atomic_max(pooled + 1, own.y);
  barrier(CLK_LOCAL_MEM_FENCE);
}

// The top that serves all places, or 0 if each needs its own.
uint common_top(local uint* pooled, global const uint2* surveys, int count, int width) {
  uint2 own = (uint2)(1, ~(uint)EXPONENTS);
  for (int i = get_local_id(0); i < count; i += get_local_size(0)) own = max(own, surveys[i]);
  pool(pooled, own);
  const int top = pooled[0], least = ~pooled[1];
  return top < EXPONENTS && top - least < WORDS * width - FRACTION ? top : 0;
})";

// A task has RUN updates that follow each other in a column. One that is missing or idle, or has a bad index, goes
// NOWHERE.
inline constexpr std::string_view read_run = R"(\
  const long column = task % inner, first = task / inner % runs * RUN, outer = task / inner / runs; \
  const long line = (index_outer > 1 ? outer * m * index_inner : 0) + (index_inner > 1 ? column : 0); \
  INDEX index[RUN]; \
  VALUE value[RUN]; \
  uint cell[RUN]; \
  EACH(i, RUN) { \
    const long j = min(first + i, m - 1); \
    index[i] = INDICES_AT(line + j * index_inner); \
    const ELEMENT held = UPDATES_AT((outer * m + j) * inner + column); \
    value[i] = HELD_LOAD(&held, 0); \
  } \
  EACH(i, RUN) { \
    const bool bad = index[i] < -n || index[i] >= n; \
    if (bad) report_index(reports, check, index[i]); \
    cell[i] = bad || first + i >= m || is_idle(value[i]) ? NOWHERE \
        : (uint)((outer * n + index[i] + (index[i] < 0 ? n : 0)) * inner + column); \
  })";

inline constexpr std::string_view add_by_ptx =
    R"(asm volatile("red.global.add.u64 [%0], %1;" :: "l"((ulong)(p)), "l"(x) : "memory"))";

// Only a place's own top tells whether it was left alone. That matters to -0, which so counts as a great exponent.
inline constexpr std::string_view prepare_kernel = R"((
    global const ELEMENT* restrict base, UPDATES, global ulong* restrict sums,
    global uint* restrict tops, global uint2* restrict surveys, long cells, long count, long onto_zeros) {
  const long all = get_global_size(0);
  for (long i = get_global_id(0); i < WORDS * cells; i += all) sums[i] = 0;
#if FLOATS
  local uint pooled[2];
  uint2 own = 0;
  for (long i = get_global_id(0); i < cells; i += all) {
    tops[i] = 0;
    if (!onto_zeros && is_idle(ELEMENT_LOAD(base, i))) own.x = EXPONENTS;
  }
  for (long first = get_global_id(0); first < count; first += RUN * all) {
    ELEMENT held[RUN];
    EACH(i, RUN) held[i] = UPDATES_AT(min(first + i * all, count - 1));
    EACH(i, RUN) {
      const VALUE x = HELD_LOAD(held, i);
      if (BITS_OF(x) << 1 != 0) own = max(own, (uint2)(exponent_of(x), ~exponent_of(x)));
    }
  }
  pool(pooled, own);
  if (get_local_id(0) == 0) surveys[get_group_id(0)] = (uint2)(pooled[0], pooled[1]);
#endif
})";

inline constexpr std::string_view run_parameters = R"((
    INDICES, UPDATES, global ulong* sums, global uint* tops,
    global const uint2* surveys, global long* reports, long check, long tasks, long cells, long n,
    long m, long inner, long index_outer, long index_inner, long runs, long width, long survey_count))";

// The common top is left behind the others.
inline constexpr std::string_view tops_body = R"( {
  local uint pooled[2];
  const uint common = common_top(pooled, surveys, survey_count, width);
  if (get_global_id(0) == 0) tops[cells] = common;
  for (long task = get_global_id(0); task < tasks && common == 0; task += get_global_size(0)) {
    READ_RUN
    uint top = 0;
    EACH(i, RUN) {
      top = max(top, top_for(value[i]));
      if (i + 1 < RUN && cell[(i + 1) % RUN] == cell[i]) continue;
      if (cell[i] != NOWHERE && top > ((volatile global uint*)tops)[cell[i]]) atomic_max(tops + cell[i], top);
      top = 0;
    }
  }
})";

inline constexpr std::string_view add_body = R"( {
  local uint owners[SLOTS], halves[WORDS * SLOTS * 2];
  for (int i = get_local_id(0); i < SLOTS; i += GROUP) owners[i] = NOWHERE;
  for (int i = get_local_id(0); i < WORDS * SLOTS * 2; i += GROUP) halves[i] = 0;
  const uint common = FLOATS ? tops[cells] : 1;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (long task = get_global_id(0); task < tasks; task += get_global_size(0)) {
    READ_RUN
    Sum sum = {{0}};
    EACH(i, RUN) {
      if (cell[i] == NOWHERE) continue;
      const Sum term = sum_of(value[i], common != 0 ? common : tops[cell[i]], width);
      EACH(w, WORDS) sum.word[w] += term.word[w];
      if (i + 1 < RUN && cell[(i + 1) % RUN] == cell[i]) continue;
      const uint slot = cell[i] % SLOTS;
      uint owner = ((volatile local uint*)owners)[slot];
      if (owner == NOWHERE) owner = atomic_cmpxchg(owners + slot, NOWHERE, cell[i]);
      EACH(w, WORDS) {
        if (sum.word[w] == 0) continue;
        if (owner == NOWHERE || owner == cell[i]) ADD_HALVES(halves + 2 * (w * SLOTS + slot), sum.word[w]);
        else ADD_GLOBAL(sums + w * cells + cell[i], sum.word[w]);
        sum.word[w] = 0;
      }
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = get_local_id(0); i < WORDS * SLOTS; i += GROUP) {
    const ulong word = upsample(halves[2 * i + 1], halves[2 * i]);
    if (word != 0) ADD_GLOBAL(sums + i / SLOTS * cells + owners[i % SLOTS], word);
  }
})";

inline constexpr std::string_view finish_kernel = R"((
    global const ELEMENT* base, global ELEMENT* result, global const ulong* restrict sums,
    global const uint* restrict tops, long width, long onto_zeros) {
  const uint common = FLOATS ? tops[tasks] : 1;
  FOR_EACH_TASK(cell) {
    Sum sum;
    bool touched = common == 0 && tops[cell] != 0;
    EACH(w, WORDS) {
      sum.word[w] = sums[w * tasks + cell];
      touched |= sum.word[w] != 0;
    }
    ELEMENT held = onto_zeros ? 0 : base[cell];
    const VALUE total = plus(HELD_LOAD(&held, 0), sum, common != 0 ? common : tops[cell], width);
    if (touched) HELD_STORE(&held, 0, total);
    result[cell] = held;
  }
})";

/// The updates of a task.
inline constexpr int64_t run = 8;

/// They hold a float's digits below the carries of 2^32 updates, and as many bits again as those have.
inline int words_of(DType dtype) { return dtype == f64 ? 3 : is_float(dtype) ? 2 : 1; }

inline int64_t width_for(int64_t m, int64_t /*unused*/) { return std::countl_zero(static_cast<uint64_t>(m)) - 2; }

inline RoutineSource source_for(const Job& job, const Target& target) {
  RoutineSource source = job.source(target);
  source.define("FLOATS", is_float(job.dtype)).define("RUN", run);
  source.define("NOWHERE", "UINT_MAX");
  fixed_point::declare_in(source, job.dtype, words_of(job.dtype));
  return is_float(job.dtype) ? source.declare(survey_functions, {"pool", "common_top"}) : source;
}

}  // namespace integer_sums

// Few indices are sorted in one launch, and one that a long row shares is sorted once for it, which repays a large
// scatter. The sums must fit the cache.
KILN_INLINE bool suits_integer_sums(const Job& job) {
  return job.mode.op == Op::add && job.indices() > 2048 && job.m < UINT32_MAX &&
         job.updates() < greater((is_float(job.dtype) ? 16 : 32) * job.indices(), 1 << 21) &&
         job.places() <= clamped(4 * job.indices(), 1 << 20, 1 << 21);
}

KILN_INLINE RoutinePlan integer_sums_plan(const Job& job, const Target& target) {
  using namespace integer_sums;
  // A work-group for each compute unit, so that all run at once and few sums are left in local memory at the end.
  const int words = words_of(job.dtype), group = std::min(target.max_group_size, hardware::filling_items);
  const bool floats = is_float(job.dtype);
  const Size cells = job.places();
  const Size runs = ceil_div(job.m, run), tasks = job.outer * runs * job.inner;
  const int64_t most_groups = std::max<int64_t>(hardware::filling(target) / group, 1);
  const Size groups = lesser(ceil_div(tasks, group), most_groups);
  const Size survey_count = lesser(ceil_div(tasks + cells, group), 2 * most_groups);

  RoutinePlan plan = job.rewriting();
  const RoutineArgument sums = add_scratch(plan, cells * words * 8);
  const RoutineArgument tops = add_scratch(plan, floats ? (cells + 1) * 4 : Size());
  const RoutineArgument surveys = add_scratch(plan, survey_count * 8);
  const RoutineArgument base = job.base_argument(), updates = job.updates_argument();
  const Size width = formula_of(width_for, job.m), onto_zeros = job.onto_zeros ? 1 : 0;
  const RoutineSource source = source_for(job, target);
  plan.launches.push_back(source.launch_groups(
      job.name("prepare"), prepare_kernel,
      with_sizes({base, updates, sums, tops, surveys}, {cells, job.updates(), onto_zeros}), group, survey_count));

  RoutineSource by_runs = source;
  by_runs.define("READ_RUN", read_run);
  const std::vector arguments =
      with_sizes({job.indices_argument(), updates, sums, tops, surveys, reports_argument, check_argument},
                 {tasks, cells, job.n, job.m, job.inner, job.index_outer, job.index_inner, runs, width, survey_count});
  const auto launch = [&](std::string_view name, std::string_view body) {
    plan.launches.push_back(
        by_runs.launch_groups(job.name(name), formatted("{}{}", run_parameters, body), arguments, group, groups));
  };
  if (floats) launch("tops", tops_body);
  const int64_t slots = (std::min<int64_t>(target.local_bytes, 48 << 10) - 256) / (4 + 8 * words);
  by_runs.define("SLOTS", static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(slots))));
  by_runs.define("ADD_GLOBAL(p, x)", target.ptx > 0 ? add_by_ptx : "ADD_HALVES((global uint*)(p), x)");
  launch("add", add_body);

  plan.launches.push_back(source.launch_tasks(job.name("finish"), finish_kernel,
                                              with_sizes({base, result_argument(0), sums, tops}, {width, onto_zeros}),
                                              cells));
  return plan;
}

}  // namespace kiln::detail::scattering
