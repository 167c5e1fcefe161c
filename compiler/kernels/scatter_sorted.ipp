// One task writes for each run of equal indices. It folds a long run through a tree of block totals, as one queries a
// segment tree. A block has FAN children:
//
//   level 2                     [===============]
//   level 1             [===]   [   |   |   |   ]   [===]
//   updates       = = [ | | | ] ...             ... [ | | | ] = = =
#pragma once

#include <bit>

#include "merge_sort.hpp"
#include "scatter_packs.hpp"
#include "scatter_sorted.hpp"

namespace kiln::detail::scattering {
namespace by_runs {

// The tree is [level][outer][block][lane]. Level 0 is the updates in sorted order, and is not stored.
inline constexpr std::string_view tree_functions = R"(
typedef struct {
  Columns columns;
  COUNT line;                // of indices
  global const ITEM* items;  // its sorted indices
} Runs;

Runs runs_of(global const ITEM* items, COUNT outer, COUNT lane, COUNT outers, COUNT n, long m, COUNT inner,
             long index_outer, COUNT index_inner) {
  const COUNT line = (index_outer > 1 ? outer * index_inner : 0) + (index_inner > 1 ? lane : 0);
  const Runs result = {columns_of(outer, lane, outers, n, m, inner), line, items + line * m};
  return result;
}

// These add to `row` those from `begin` to `end`, which from `split` on lie `gap` further. The LOADS of a turn are
// under way together.
Row with_updates(Row row, UPDATES, Runs own, COUNT begin, COUNT end, COUNT split, COUNT gap) {
  for (COUNT j = begin; j < end; j += LOADS) {
    COUNT position[LOADS];
    Pack held[LOADS];
    EACH(k, LOADS) position[k] = POSITION(own.items[SKIPPING(min(j + k, end - 1))]);
    EACH(k, LOADS) if (j + k < end) held[k] = updates_at(PASS_UPDATES, own.columns, position[k]);
    EACH(k, LOADS) if (j + k < end) row = joined(row, of_pack(held[k]));
  }
  return row;
}

Row with_blocks(Row row, global const Row* blocks, COUNT lanes, COUNT begin, COUNT end, COUNT split, COUNT gap) {
#pragma unroll 2
  for (COUNT j = begin; j < end; ++j) row = joined(row, blocks[(long)SKIPPING(j) * lanes]);
  return row;
})";

// Only a block within one run is ever read.
inline constexpr std::string_view level_kernel = R"((
    global const ITEM* items, UPDATES, global Row* tree, long outers, long n, long m, long inner, long index_outer,
    long index_inner, long covered, long level_start, long lower_start) {
  const COUNT lanes = LANES, blocks = m / covered, lower_blocks = m / (covered / FAN);
  FOR_EACH_TASK(task) {
    const COUNT lane = (COUNT)task % lanes, block = (COUNT)task / lanes % blocks, outer = (COUNT)task / lanes / blocks;
    const Runs own = runs_of(items, outer, lane, outers, n, m, inner, index_outer, index_inner);
    if (KEY(own.items[block * covered]) != KEY(own.items[(block + 1) * covered - 1])) continue;
    global const Row* lower = tree + lower_start + (long)outer * lower_blocks * lanes + lane;
    const COUNT begin = block * FAN, end = begin + FAN;
    tree[level_start + task] = covered == FAN ? with_updates(of_nothing(), PASS_UPDATES, own, begin, end, end, 0)
                                              : with_blocks(of_nothing(), lower, lanes, begin, end, end, 0);
  }
})";

// Where each row's run starts, as [lines, n + 1].
inline constexpr std::string_view starts_kernel = R"((global const ITEM* items, global long* starts, long n, long m) {
  FOR_EACH_TASK(task) {
    global const ITEM* line = items + task / (n + 1) * m;
    const ulong row = task % (n + 1);
    long start = 0;
    for (long count = m; count > 0; count /= 2) {
      start += KEY(line[start + (count - 1) / 2]) < row ? count - count / 2 : 0;
    }
    starts[task] = start;
  }
})";

// There are tasks for each row of a DENSE result. Otherwise they are for each update, and those at the end of a run
// work. Bad indices sort last.
inline constexpr std::string_view runs_kernel = R"((
    global const ELEMENT* base, global ELEMENT* result, global const ITEM* restrict items,
    global const long* restrict starts, UPDATES, global const Row* restrict tree,
    global const INDEX* indices, global long* reports, long check, long onto_zeros, long outers, long n, long m,
    long inner, long index_outer, long index_inner, long levels, long columns) {
  const COUNT lanes = LANES, count = DENSE ? n : m;
  FOR_EACH_TASK(task) {
    const COUNT lane = (COUNT)task % lanes, j = (COUNT)task / lanes % count, outer = (COUNT)task / lanes / count;
    const Runs own = runs_of(items, outer, lane, outers, n, m, inner, index_outer, index_inner);
    if (j == 0 && KEY(own.items[m - 1]) == (ulong)n) {
      const long row = (index_outer > 1 ? outer * m : 0) + POSITION(own.items[m - 1]);
      report_index(reports, check, indices[row * index_inner + (index_inner > 1 ? lane : 0)]);
    }
#if DENSE
    const COUNT index = j;
    COUNT begin = starts[own.line * (n + 1) + j], end = starts[own.line * (n + 1) + j + 1];
#else
    const ulong index = KEY(own.items[j]);
    if (index == (ulong)n || (j + 1 < m && KEY(own.items[j + 1]) == index)) continue;
    COUNT begin = j, end = j + 1, step = 1;
    for (; FOLDS && step <= begin && KEY(own.items[begin - step]) == index; step *= 2) begin -= step;
    for (step /= 2; step > 0; step /= 2) {
      if (step <= begin && KEY(own.items[begin - step]) == index) begin -= step;
    }
#endif
    Pack pack = {{0}};
    if ((FOLDS || begin == end) && !onto_zeros) pack = loaded(own.columns, base, index);
    if (begin < end) {
#if FOLDS
      // At each level, the whole blocks from `left` to `right` are left to the level above.
      Row total = of_nothing();
      global const Row* level_start = tree + lane;
      for (COUNT level = 0, blocks = m; begin < end; ++level, blocks /= FAN) {
        const COUNT left = level < levels && end - begin >= FAN ? (begin + FAN - 1) / FAN * FAN : end;
        const COUNT right = max(end / FAN * FAN, left), gap = right - left;
        if (level == 0) {
          total = with_updates(total, PASS_UPDATES, own, begin, end - gap, left, gap);
        } else {
          total = with_blocks(total, level_start + (long)outer * blocks * lanes, lanes, begin, end - gap, left, gap);
          level_start += columns * blocks;
        }
        begin = left / FAN;
        end = right / FAN;
      }
      pack = folded_into(pack, total);
#else
      pack = updates_at(PASS_UPDATES, own.columns, POSITION(own.items[end - 1]));
#endif
    }
    store(own.columns, result, index, pack);
  }
})";

inline int64_t bits_of(int64_t size, int64_t /*unused*/) { return 64 - std::countl_zero(static_cast<uint64_t>(size)); }

/// For `indices` into an axis of `n`. Bad ones get the key `n`.
inline SortJob sort_of(RoutineArgument input, const ArrayType& indices, Size n) {
  return {.input = input,
          .dtype = indices.dtype,
          .outer = indices.shape[0],
          .n = indices.shape[1],
          .inner = indices.shape[2],
          .name = "indices",
          .key = "((x) < -parameter || (x) >= parameter ? parameter : (x) < 0 ? (x) + parameter : (x))",
          .parameter = n,
          .key_bits = formula_of(bits_of, n)};
}

inline Size count_starts(const SortJob& sort) { return sort.outer * sort.inner * (sort.parameter + 1); }

inline RoutineLaunch find_starts(const SortJob& sort, RoutineArgument items, RoutineArgument starts,
                                 const Target& target) {
  RoutineSource source("scatter", "the start of each run of equal indices", target);
  define_items(source, sort);
  return source.launch_tasks("scatter_starts", starts_kernel, with_sizes({items, starts}, {sort.parameter, sort.n}),
                             count_starts(sort));
}

inline RoutineSource tree_source(const Job& job, const SortJob& sort, const Target& target) {
  RoutineSource source = packs_source(job, target);
  define_items(source, sort);
  source.define("SKIPPING(j)", "((j) + ((j) >= split ? gap : 0))")
      .define("FAN", fan)
      .define("LOADS", target.gpu ? 4 : 1);
  return source.declare(tree_functions, {"Runs", "runs_of", "with_updates", "with_blocks"});
}

}  // namespace by_runs

KILN_INLINE RoutinePlan order_plan(const ArrayType& indices, Size n, const Target& target) {
  SortJob sort = by_runs::sort_of(input_argument(0), indices, n);
  sort.items = result_argument(0);
  RoutinePlan plan;
  add_sort(plan, sort, target);
  plan.launches.push_back(by_runs::find_starts(sort, result_argument(0), result_argument(1), target));
  return plan;
}

KILN_INLINE RoutinePlan sorted_plan(const Job& job, const Target& target) {
  using namespace by_runs;
  const SortJob sort =
      sort_of(job.indices_argument(), {{job.index_outer, job.m, job.index_inner}, job.index_dtype}, job.n);
  const bool dense = job.ordered || (target.gpu && (job.onto_zeros || job.has_few_rows()));
  RoutinePlan plan = dense ? job.rewriting() : job.in_place(target);
  const RoutineArgument items = job.ordered ? job.order_argument(0) : add_sort(plan, sort, target);
  const RoutineArgument starts = job.ordered ? job.order_argument(1)
                                 : dense     ? add_scratch(plan, count_starts(sort) * 8)
                                             : items;
  if (dense && !job.ordered) plan.launches.push_back(find_starts(sort, items, starts, target));

  const RoutineArgument updates = job.updates_argument();
  RoutineSource source = tree_source(job, sort, target);
  const Packing packing = packing_of(job, target);
  const Size columns = packing.blocks * packing.lanes;
  const RoutineArgument tree =
      add_scratch(plan, job.folds() ? columns * packing.columns * (job.m / (fan - 1)) * job.totals().bytes() : Size());
  int64_t levels = 0;
  for (Size covered = fan, start = 0, lower_start = 0; job.folds() && job.m > 4 * covered; covered *= fan, ++levels) {
    const Size sums = columns * (job.m / covered);
    plan.launches.push_back(source.launch_tasks(
        job.name("level"), level_kernel,
        with_sizes({items, updates, tree},
                   {job.outer, job.n, job.m, job.inner, job.index_outer, job.index_inner, covered, start, lower_start}),
        sums));
    lower_start = start;
    start += sums;
  }
  plan.launches.push_back(
      source.define("DENSE", dense)
          .launch_tasks(job.name("runs"), runs_kernel,
                        with_sizes({dense ? job.base_argument() : result_argument(0), result_argument(0), items, starts,
                                    updates, tree, job.indices_argument(), reports_argument, check_argument},
                                   {job.onto_zeros ? 1 : 0, job.outer, job.n, job.m, job.inner, job.index_outer,
                                    job.index_inner, levels, columns}),
                        columns * (dense ? job.n : job.m)));
  return plan;
}

}  // namespace kiln::detail::scattering
