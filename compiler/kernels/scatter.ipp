// The choice of a method, and the last resort. Where no other suits, the indices are sorted, and one task writes for
// each run of equal indices. It folds a long run through a tree of block totals, as one queries a segment tree:
//
//   level 2                     [===============]
//   level 1             [===]   [   |   |   |   ]   [===]
//   updates       = = [ | | | ] ...             ... [ | | | ] = = =
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "merge_sort.hpp"
#include "scatter.hpp"
#include "scatter_buckets.hpp"
#include "scatter_copies.hpp"
#include "scatter_marks.hpp"
#include "scatter_packs.hpp"
#include "scatter_serial.hpp"
#include "scatter_single.hpp"
#include "scatter_sums.hpp"
#include "scatter_tiles.hpp"

namespace kiln::detail {
namespace scattering {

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

/// The children of a block in the tree, and the most updates that are always just folded one after another.
inline constexpr int64_t fan = 32;

/// In the order of ScatterMode.
inline constexpr std::array<Mode, 5> modes{{
    {"scatter", "base[indices] = updates", Op::copy},
    {"scatter_add", "base[indices] += updates", Op::add},
    {"scatter_prod", "base[indices] *= updates", Op::multiply},
    {"scatter_max", "base[indices] = maximum(base[indices], updates)", Op::maximum},
    {"scatter_min", "base[indices] = minimum(base[indices], updates)", Op::minimum},
}};

inline int64_t bits_of(int64_t size, int64_t /*unused*/) { return 64 - std::countl_zero(static_cast<uint64_t>(size)); }

inline RoutineSource tree_source(const Job& job, const SortJob& sort, const Target& target) {
  RoutineSource source = packs_source(job, target);
  define_items(source, sort);
  source.define("SKIPPING(j)", "((j) + ((j) >= split ? gap : 0))")
      .define("FAN", fan)
      .define("LOADS", target.gpu ? 4 : 1);
  return source.declare(tree_functions, {"Runs", "runs_of", "with_updates", "with_blocks"});
}

inline RoutinePlan sorted_plan(const Job& job, const Target& target) {
  const SortJob sort{.input = job.indices_argument(),
                     .dtype = job.index_dtype,
                     .outer = job.index_outer,
                     .n = job.m,
                     .inner = job.index_inner,
                     .name = "indices",
                     .key = "((x) < -parameter || (x) >= parameter ? parameter : (x) < 0 ? (x) + parameter : (x))",
                     .parameter = job.n,
                     .key_bits = formula_of(bits_of, job.n)};
  const bool dense = target.gpu && (job.onto_zeros || job.n <= 4 * job.m);
  RoutinePlan plan = dense ? job.rewriting() : job.in_place(target);
  const RoutineArgument items = add_sort(plan, sort, target), updates = job.updates_argument();
  RoutineArgument starts = items;
  if (dense) {
    const Size count = job.index_outer * job.index_inner * (job.n + 1);
    RoutineSource source("scatter", "the start of each run of equal indices", target);
    define_items(source, sort);
    starts = add_scratch(plan, count * 8);
    plan.launches.push_back(
        source.launch_tasks("scatter_starts", starts_kernel, with_sizes({items, starts}, {job.n, job.m}), count));
  }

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

enum class Method : uint8_t { serial, summed, single, copies, marks, tiles, integer_sums, buckets, sorted };

inline Method method_for(const Job& job, const Target& target) {
  const Op op = job.mode.op;
  if (target.gpu) {
    if (is_single(job)) return Method::single;
    if (suits_copies(job, target)) return Method::copies;
    if (suits_marks(job, target)) return Method::marks;
    if (suits_tiles(job, target)) return Method::tiles;
    if (job.m <= fan) return Method::marks;
    if (suits_integer_sums(job)) return Method::integer_sums;
    return suits_buckets(job, target) ? Method::buckets : Method::sorted;
  }
  const bool rounds = (op == Op::add || op == Op::multiply) && is_float(job.dtype);
  // In the base, a total would be rounded to 16 bits after each update, and a product might overflow on its way.
  if (!rounds || job.m <= (is_half(job.dtype) || op == Op::multiply ? 1 : fan)) return Method::serial;
  // Wider totals cost memory and time in proportion to the base, so they are not for a few updates to a large one.
  return op == Op::add && job.n <= 16 * job.m ? Method::summed : Method::sorted;
}

inline RoutinePlan plan_for(const Job& job, const Target& target) {
  if (job.updates() == 0) return job.places() == 0 ? RoutinePlan() : job.in_place(target);
  switch (method_for(job, target)) {
    case Method::single: return single_plan(job, target);
    case Method::marks: return marks_plan(job, target);
    case Method::copies: return copies_plan(job, target);
    case Method::tiles: return tiles_plan(job, target);
    case Method::integer_sums: return integer_sums_plan(job, target);
    case Method::buckets: return buckets_plan(job, target);
    case Method::sorted: return sorted_plan(job, target);
    case Method::summed: return summed_plan(job, target);
    default: return serial_plan(job, target);
  }
}

class Scatter final : public Routine {
 public:
  Scatter(ScatterMode mode, bool onto_zeros) : mode_(modes[static_cast<size_t>(mode)]), onto_zeros_(onto_zeros) {}

  std::string key() const override { return formatted("{}{}", mode_.name, onto_zeros_ ? " onto zeros" : ""); }
  bool updates_first_input() const override { return !onto_zeros_; }
  bool works_on_rows() const override { return true; }
  bool reads_all_of(size_t input) const override { return input <= indices() || mode_.op != Op::copy; }
  bool shares_one_row(size_t input) const override { return input == indices(); }

  // A sort reads the indices from memory, and those that many columns share would be computed again for each.
  int feed_width(size_t input, const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                 const Target& target) const override {
    const Job job = job_for(inputs, results);
    if (!target.gpu || input < indices() || job.updates() == 0) return 0;
    const Method method = method_for(job, target);
    if (method == Method::single) return 0;
    if (input == indices())
      return method != Method::sorted && job.updates() <= greater(4 * job.indices(), hardware::filling(target)) ? 1 : 0;
    return method == Method::marks || method == Method::sorted ? packing_of(job, target).width() : 1;
  }

  // Integer sums survey their floats before they add them, and buckets count their indices before they deal.
  bool reads_again(size_t input, const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                   const Target& target) const override {
    const Job job = job_for(inputs, results);
    const Method method = method_for(job, target);
    return input == indices() ? method == Method::buckets : method == Method::integer_sums && is_float(job.dtype);
  }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                   const Target& target) const override {
    return fed_plan(inputs, results, target, std::vector<Feed>(inputs.size()));
  }

  RoutinePlan fed_plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                       const Target& target, const std::vector<Feed>& feeds) const override {
    Job job = job_for(inputs, results);
    job.index_feed = feeds[indices()];
    job.update_feed = feeds[indices() + 1];
    return plan_for(job, target);
  }

 private:
  size_t indices() const { return onto_zeros_ ? 0 : 1; }

  Job job_for(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results) const {
    const auto& [base, dtype] = results[0];
    const auto& [list, index_dtype] = inputs[indices()];
    const Op op = mode_.op;
    const bool only_width = op == Op::copy || ((op == Op::add || op == Op::multiply) && is_integer(dtype));
    const DType kept = only_width ? integer_of(size_of(dtype), false) : dtype;
    return {mode_, kept, index_dtype, base[0], base[1], list[1], base[2], list[0], list[2], onto_zeros_};
  }

  Mode mode_;
  bool onto_zeros_;
};

}  // namespace scattering

KILN_INLINE std::shared_ptr<const Routine> scatter_routine(ScatterMode mode, bool onto_zeros) {
  return std::make_shared<scattering::Scatter>(mode, onto_zeros);
}

}  // namespace kiln::detail
