// A float becomes a fixed-point number of a few words, each with room above its `width` bits for the carries of all
// the updates. So the words are added apart, by integer atomics, and rounding comes at the end:
//
//                 the top exponent
//                 v
//   [ carries |   . . . 1 0 1 1 ] [ carries | 0 1 . . . . . . ]
//
// Mostly the words reach from the greatest of all updates to the last bit of the least, and the sums are exact. If not,
// each place gets the top of its own updates, and together they lose less than the last bit of the greatest.
//
//   prepare   clears the sums, and surveys the exponents
//   tops      finds each place's top, or ends at once
//   add       adds neighbours with equal indices in registers, then the places that a work-group meets first in local
//             memory, and the rest in global memory. Sorted indices, and few or popular bins, seldom get there
//   finish    adds each sum to its place
//
// A sum's *cell* is its place. If the base is much larger than the updates, it is found in a HASHED table of places.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "scatter_sums.hpp"

namespace kiln::detail::scattering {
namespace integer_sums {

inline constexpr std::string_view of_integers = R"(
typedef struct { ulong word[1]; } Sum;
bool is_idle(VALUE x) { return x == 0; }
Sum sum_of(VALUE x, uint top, int width) { return (Sum){{x}}; }
VALUE plus(VALUE x, Sum sum, uint top, int width) { return x + (VALUE)sum.word[0]; })";

// Under the top NOT_FINITE, word 0 counts the updates of +inf and word 1 those of -inf. NaN counts as both.
inline constexpr std::string_view of_floats = R"(
typedef struct { ulong word[WORDS]; } Sum;  // the lowest first

bool is_idle(VALUE x) { return BITS_OF(x) == BITS_OF((VALUE)-0.0f); }
uint exponent_of(VALUE x) { return max((uint)(BITS_OF(x) >> FRACTION) & NOT_FINITE, 1U); }

Sum sum_of(VALUE x, uint top, int width) {
  const ulong one = 1UL << FRACTION, bits = BITS_OF(x);
  const ulong digits = (bits & (one - 1)) | (bits >> FRACTION & NOT_FINITE ? one : 0);
  const int lowest = WORDS * width - FRACTION - 1 - (int)(top - exponent_of(x));
  Sum sum;
  EACH(w, WORDS) {
    const int shift = lowest - w * width;
    const ulong piece = (shift >= 0 ? digits << min(shift, 63) : digits >> min(-shift, 63)) & ((1UL << width) - 1);
    sum.word[w] = signbit(x) ? -piece : piece;
  }
  if (top == NOT_FINITE) sum = (Sum){{!(x < INFINITY), !(x > -INFINITY)}};
  return sum;
}

VALUE plus(VALUE x, Sum sum, uint top, int width) {
  if (top == NOT_FINITE) return x + ((sum.word[0] ? INFINITY : 0) - (sum.word[1] ? INFINITY : 0));
  VALUE value = 0;
  long carry = 0;
  EACH(w, WORDS) {  // each keeps at most half a unit of the next, so that they do not cancel
    const long word = (long)sum.word[w] + carry;
    carry = w + 1 < WORDS ? (word + (1L << (width - 1))) >> width : 0;
    value = (VALUE)(word - carry * (1L << width)) + ldexp(value, -width);
  }
  return x + ldexp(value, (int)top - NOT_FINITE / 2 + 1 - width);
}

// A survey has the greatest exponent, and the complement of the least.
void pool(local uint* pooled, uint2 own) {
  if (get_local_id(0) == 0) pooled[0] = pooled[1] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (own.x > 0) atomic_max(pooled, own.x);
  if (own.y > 0) atomic_max(pooled + 1, own.y);
  barrier(CLK_LOCAL_MEM_FENCE);
}

// The top that serves all places, or 0 if each needs its own.
uint common_top(local uint* pooled, global const uint2* surveys, int count, int width) {
  uint2 own = (uint2)(1, ~(uint)NOT_FINITE);
  for (int i = get_local_id(0); i < count; i += get_local_size(0)) own = max(own, surveys[i]);
  pool(pooled, own);
  const int top = pooled[0], least = ~pooled[1];
  return top < NOT_FINITE && top - least < WORDS * width - FRACTION ? top : 0;
})";

// The table is at most half full, so a search ends. An entry never changes once it is taken.
inline constexpr std::string_view cell_function = R"(
uint cell_of(global uint* table, uint cells, uint place) {
  if (!HASHED) return place;
  const uint mixed = place * 0x9e3779b9U;
  for (uint cell = mul_hi((mixed ^ mixed >> 15) * 0x9e3779b9U, cells);; cell = cell + 1 < cells ? cell + 1 : 0) {
    uint owner = table[cell];
    if (owner == NOWHERE) owner = atomic_cmpxchg(table + cell, NOWHERE, place);
    if (owner == NOWHERE || owner == place) return cell;
  }
})";

// A task has RUN updates that follow each other in a column. One that is missing or idle, or has a bad index, goes
// NOWHERE.
inline constexpr std::string_view read_run = R"(\
  const long column = task % inner, first = task / inner % runs * RUN, outer = task / inner / runs; \
  global const INDEX* line = \
      indices + (index_outer > 1 ? outer * m * index_inner : 0) + (index_inner > 1 ? column : 0); \
  INDEX index[RUN]; \
  VALUE value[RUN]; \
  uint cell[RUN]; \
  EACH(i, RUN) { \
    const long j = min(first + i, m - 1); \
    index[i] = line[j * index_inner]; \
    value[i] = ELEMENT_LOAD(updates, (outer * m + j) * inner + column); \
  } \
  EACH(i, RUN) { \
    const bool bad = index[i] < -n || index[i] >= n; \
    if (bad) report_index(reports, check, index[i]); \
    cell[i] = bad || first + i >= m || is_idle(value[i]) ? NOWHERE \
        : cell_of(table, cells, (outer * n + index[i] + (index[i] < 0 ? n : 0)) * inner + column); \
  })";

// Atomics of 64 bits are optional in OpenCL. The carries between two halves come to the same in any order.
inline constexpr std::string_view add_by_halves = R"(do { \
    const uint low = (uint)(x), old = low != 0 ? atomic_add(halves, low) : 0; \
    const uint high = (uint)((x) >> 32) + (old + low < old); \
    if (high != 0) atomic_add((halves) + 1, high); \
  } while (0))";

inline constexpr std::string_view add_by_ptx =
    R"(asm volatile("red.global.add.u64 [%0], %1;" :: "l"((ulong)(p)), "l"(x) : "memory"))";

// Without a table, only a place's own top tells whether it was left alone. That matters to -0, which so counts as a
// great exponent.
inline constexpr std::string_view prepare_kernel = R"((
    global const ELEMENT* restrict base, global const ELEMENT* restrict updates, global ulong* restrict sums,
    global uint* restrict tops, global uint* restrict table, global uint2* restrict surveys, long cells, long count) {
  const long all = get_global_size(0);
  for (long i = get_global_id(0); i < WORDS * cells; i += all) sums[i] = 0;
#if HASHED
  for (long i = get_global_id(0); i < cells; i += all) table[i] = NOWHERE;
#endif
#if FLOATS
  local uint pooled[2];
  uint2 own = 0;
  for (long i = get_global_id(0); i < cells; i += all) {
    tops[i] = 0;
    if (HASHED ? false : is_idle(ELEMENT_LOAD(base, i))) own.x = NOT_FINITE;
  }
  for (long first = get_global_id(0); first < count; first += RUN * all) {
    VALUE x[RUN];
    EACH(i, RUN) x[i] = ELEMENT_LOAD(updates, min(first + i * all, count - 1));
    EACH(i, RUN) {
      if (BITS_OF(x[i]) << 1 != 0) own = max(own, (uint2)(exponent_of(x[i]), ~exponent_of(x[i])));
    }
  }
  pool(pooled, own);
  if (get_local_id(0) == 0) surveys[get_group_id(0)] = (uint2)(pooled[0], pooled[1]);
#endif
})";

inline constexpr std::string_view run_parameters = R"((
    global const INDEX* restrict indices, global const ELEMENT* restrict updates, global ulong* sums, global uint* tops,
    global uint* table, global const uint2* surveys, global long* reports, long check, long tasks, long cells, long n,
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
      top = max(top, exponent_of(value[i]));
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
    global ELEMENT* restrict base, global const ulong* restrict sums, global const uint* restrict tops,
    global const uint* restrict table, long width) {
  const uint common = FLOATS ? tops[tasks] : 1;
  FOR_EACH_TASK(cell) {
    const long place = HASHED ? table[cell] : cell;
    if (place == NOWHERE) continue;
    Sum sum;
    bool touched = HASHED ? true : common == 0 && tops[cell] != 0;
    EACH(w, WORDS) {
      sum.word[w] = sums[w * tasks + cell];
      touched |= sum.word[w] != 0;
    }
    if (!touched) continue;
    const VALUE total = plus(ELEMENT_LOAD(base, place), sum, common != 0 ? common : tops[cell], width);
    ELEMENT_STORE(base, place, total);
  }
})";

/// The updates of a task.
inline constexpr int64_t run = 8;

/// They hold a float's digits below the carries of 2^32 updates, and as many bits again as those have.
inline int words_of(DType dtype) { return dtype == f64 ? 3 : is_float(dtype) ? 2 : 1; }

inline int64_t width_for(int64_t m, int64_t /*unused*/) { return std::countl_zero(static_cast<uint64_t>(m)) - 2; }

/// Whether a cell for each place costs little beside the updates, or a sort of their indices. Estimates.
inline bool is_dense(const Job& job) {
  return job.places() <= lesser(4 * job.updates(), greater(8 * job.indices(), 1 << 20));
}

inline RoutineSource source_for(const Job& job, const Target& target) {
  RoutineSource source = job.source(target);
  source.define("FLOATS", is_float(job.dtype)).define("WORDS", words_of(job.dtype)).define("RUN", run);
  source.define("HASHED", !is_dense(job)).define("NOWHERE", "UINT_MAX");
  if (!is_float(job.dtype)) return source.declare(of_integers, {"Sum", "is_idle", "sum_of", "plus"});
  const bool wide = job.dtype == f64;
  source.define("BITS_OF(x)", wide ? "as_ulong(x)" : "as_uint(x)");
  source.define("FRACTION", wide ? 52 : 23).define("NOT_FINITE", wide ? 2047 : 255);
  return source.declare(of_floats, {"Sum", "is_idle", "exponent_of", "sum_of", "plus", "pool", "common_top"});
}

}  // namespace integer_sums

// Few indices are sorted in one launch, and one that a whole row shares is sorted once for it.
KILN_INLINE bool suits_integer_sums(const Job& job) {
  return job.mode.op == Op::add && job.indices() > 2048 && job.m < UINT32_MAX && job.places() < UINT32_MAX &&
         (integer_sums::is_dense(job) || job.updates() <= 4 * job.indices());
}

KILN_INLINE RoutinePlan integer_sums_plan(const Job& job, const Target& target) {
  using namespace integer_sums;
  // A work-group for each compute unit, so that all run at once and few sums are left in local memory at the end.
  const int words = words_of(job.dtype), group = std::min(target.max_group_size, hardware::filling_items);
  const bool floats = is_float(job.dtype), dense = is_dense(job);
  const Size cells = dense ? job.places() : 2 * job.updates();
  const Size runs = ceil_div(job.m, run), tasks = job.outer * runs * job.inner;
  const int64_t most_groups = std::max<int64_t>(hardware::filling(target) / group, 1);
  const Size groups = lesser(ceil_div(tasks, group), most_groups);
  const Size survey_count = lesser(ceil_div(tasks + cells, group), 2 * most_groups);

  RoutinePlan plan;
  const RoutineArgument sums = add_scratch(plan, cells * words * 8);
  const RoutineArgument tops = add_scratch(plan, floats ? (cells + 1) * 4 : Size());
  const RoutineArgument table = add_scratch(plan, dense ? Size() : cells * 4);
  const RoutineArgument surveys = add_scratch(plan, survey_count * 8);
  const RoutineArgument base = result_argument(0), updates = input_argument(2);
  const Size width = formula_of(width_for, job.m);
  const RoutineSource source = source_for(job, target);
  plan.launches.push_back(source.launch_groups(
      job.name("prepare"), prepare_kernel,
      {base, updates, sums, tops, table, surveys, size_argument(cells), size_argument(job.updates())}, group,
      survey_count));

  RoutineSource by_runs = source;
  by_runs.define("READ_RUN", read_run).declare(cell_function, {"cell_of"});
  std::vector arguments{input_argument(1), updates, sums, tops, table, surveys, reports_argument, check_argument};
  for (const Size size :
       {tasks, cells, job.n, job.m, job.inner, job.index_outer, job.index_inner, runs, width, survey_count})
    arguments.push_back(size_argument(size));
  const auto launch = [&](std::string_view name, std::string_view body) {
    plan.launches.push_back(
        by_runs.launch_groups(job.name(name), formatted("{}{}", run_parameters, body), arguments, group, groups));
  };
  if (floats) launch("tops", tops_body);
  const int64_t slots = (std::min<int64_t>(target.local_bytes, 48 << 10) - 256) / (4 + 8 * words);
  by_runs.define("SLOTS", static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(slots))));
  by_runs.define("ADD_HALVES(halves, x)", add_by_halves);
  by_runs.define("ADD_GLOBAL(p, x)", target.ptx > 0 ? add_by_ptx : "ADD_HALVES((global uint*)(p), x)");
  launch("add", add_body);

  plan.launches.push_back(
      source.launch_tasks(job.name("finish"), finish_kernel, {base, sums, tops, table, size_argument(width)}, cells));
  return plan;
}

}  // namespace kiln::detail::scattering
