// Each place in the base has one writer, so there are no atomics. Where a column's updates are few, or the device is a
// CPU, one task applies them in order. Otherwise the indices are sorted, and the task at the end of each run of equal
// indices writes for the run. It adds a long run through a tree of block sums, as one queries a segment tree:
//
//   level 2                     [===============]
//   level 1             [===]   [   |   |   |   ]   [===]
//   updates       = = [ | | | ] ...             ... [ | | | ] = = =
#pragma once

#include <algorithm>
#include <bit>

#include "../base/format.hpp"
#include "merge_sort.hpp"
#include "report.hpp"
#include "scatter.hpp"

namespace kiln::detail {
namespace scattering {

// A task owns `span` columns that share their indices. With COMPENSATED, `lost` holds what rounding took from each
// element so far, and gives it back at the next update.
inline constexpr std::string_view serial_kernel = R"((
    global ELEMENT* restrict base, global const long* restrict indices, global const ELEMENT* restrict updates,
    global long* reports, long check, long n, long m, long inner, long index_outer, long index_inner, long span
#if COMPENSATED
    , global VALUE* restrict lost
#endif
) {
  const long spans = (inner + span - 1) / span;
  FOR_EACH_TASK(task) {
    const long outer = task / spans, column = task % spans * span, count = min(span, inner - column);
    global const long* line = indices + (index_outer > 1 ? outer * m * index_inner : 0) + (index_inner > 1 ? column : 0);
#if COMPENSATED
    for (long i = 0; i < n; ++i) {
      for (long c = 0; c < count; ++c) lost[(outer * n + i) * inner + column + c] = -0.0f;
    }
#endif
    for (long j = 0; j < m; ++j) {
      const long index = line[j * index_inner];
      if (index < -n || index >= n) {
        report_index(reports, check, index);
        continue;
      }
      const long to = (outer * n + (index < 0 ? index + n : index)) * inner + column;
      const long from = (outer * m + j) * inner + column;
      for (long c = 0; c < count; ++c) {
#if COMPENSATED
        const VALUE old = ELEMENT_LOAD(base, to + c), term = ELEMENT_LOAD(updates, from + c) + lost[to + c];
        ELEMENT_STORE(base, to + c, old + term);
        const VALUE error = term - (ELEMENT_LOAD(base, to + c) - old);
        lost[to + c] = error - error == 0 ? error : 0;
#elif ADD
        ELEMENT_STORE(base, to + c, ELEMENT_LOAD(base, to + c) + ELEMENT_LOAD(updates, from + c));
#else
        base[to + c] = updates[from + c];
#endif
      }
    }
  }
})";

// The tree is [level][outer][block][inner]. Level 0 is the updates in sorted order, and is not stored.
inline constexpr std::string_view tree_functions = R"(
typedef struct {
  global const ITEM* items;       // the sorted indices of this column
  global const ELEMENT* updates;  // this column's first
  long inner;
} Column;

Column column_of(global const ITEM* items, global const ELEMENT* updates, long outer, long column, long m, long inner,
                 long index_outer, long index_inner) {
  const long line = (index_outer > 1 ? outer * index_inner : 0) + (index_inner > 1 ? column : 0);
  const Column result = {items + line * m, updates + outer * m * inner + column, inner};
  return result;
}

VALUE sum_of_updates(Column column, long begin, long end) {
  VALUE sum = ZERO;
  for (long j = begin; j < end; ++j) sum += ELEMENT_LOAD(column.updates, POSITION(column.items[j]) * column.inner);
  return sum;
}

VALUE sum_of_blocks(global const VALUE* blocks, long inner, long begin, long end) {
  VALUE sum = ZERO;
  for (long j = begin; j < end; ++j) sum += blocks[j * inner];
  return sum;
})";

// Only a block within one run is ever read.
inline constexpr std::string_view level_kernel = R"((
    global const ITEM* items, global const ELEMENT* updates, global VALUE* tree, long m, long inner, long index_outer,
    long index_inner, long covered, long level_start, long lower_start) {
  const long blocks = m / covered, lower_blocks = m / (covered / FAN);
  FOR_EACH_TASK(task) {
    const long c = task % inner, block = task / inner % blocks, outer = task / inner / blocks;
    const Column column = column_of(items, updates, outer, c, m, inner, index_outer, index_inner);
    if (KEY(column.items[block * covered]) != KEY(column.items[(block + 1) * covered - 1])) continue;
    global const VALUE* lower = tree + lower_start + outer * lower_blocks * inner + c;
    tree[level_start + task] = covered == FAN ? sum_of_updates(column, block * FAN, (block + 1) * FAN)
                                              : sum_of_blocks(lower, inner, block * FAN, (block + 1) * FAN);
  }
})";

inline constexpr std::string_view runs_kernel = R"((
    global ELEMENT* base, global const ITEM* items, global const ELEMENT* updates, global const VALUE* tree,
    global const long* indices, global long* reports, long check, long n, long m, long inner, long index_outer,
    long index_inner, long levels) {
  FOR_EACH_TASK(task) {
    const long c = task % inner, j = task / inner % m, outer = task / inner / m;
    const Column column = column_of(items, updates, outer, c, m, inner, index_outer, index_inner);
    const ulong index = KEY(column.items[j]);
    if (j + 1 < m && KEY(column.items[j + 1]) == index) continue;
    if (index == (ulong)n) {
      const long row = (index_outer > 1 ? outer * m : 0) + POSITION(column.items[j]);
      report_index(reports, check, indices[row * index_inner + (index_inner > 1 ? c : 0)]);
      continue;
    }
    const long to = (outer * n + index) * inner + c;
#if ADD
    long begin = j, end = j + 1, step = 1;
    for (; step <= begin && KEY(column.items[begin - step]) == index; step *= 2) begin -= step;
    for (step /= 2; step > 0; step /= 2) {
      if (step <= begin && KEY(column.items[begin - step]) == index) begin -= step;
    }
    VALUE sum = ZERO;
    for (long level = 0, blocks = m, level_start = 0; begin < end; ++level, blocks /= FAN) {
      // The whole blocks in [left, right) are left to the level above.
      const long left = level < levels ? min((begin + FAN - 1) / FAN * FAN, end) : end;
      const long right = max(end / FAN * FAN, left);
      if (level == 0) {
        sum += sum_of_updates(column, begin, left) + sum_of_updates(column, right, end);
      } else {
        global const VALUE* sums = tree + level_start + outer * blocks * inner + c;
        sum += sum_of_blocks(sums, inner, begin, left) + sum_of_blocks(sums, inner, right, end);
        level_start += tasks / m * blocks;
      }
      begin = left / FAN;
      end = right / FAN;
    }
    ELEMENT_STORE(base, to, ELEMENT_LOAD(base, to) + sum);
#else
    base[to] = column.updates[POSITION(column.items[j]) * inner];
#endif
  }
})";

/// The children of a block in the tree, and the most updates that one task applies on a GPU.
inline constexpr int64_t fan = 32;

struct Job {
  bool add;
  DType dtype;  // unsigned where only the width matters, which makes fewer kernels and lets integers wrap
  Size outer, n, m, inner, index_outer, index_inner;

  DType value() const { return is_half(dtype) ? f32 : dtype == boolean ? u64 : dtype; }
  std::string name(std::string_view method) const {
    return fmt::format("scatter{}_{}_{}", add ? "_add" : "", method, dtype);
  }
};

inline RoutineSource source_for(const Job& job, const Target& target) {
  RoutineSource source("scatter", job.add ? "base[indices] += updates" : "base[indices] = updates", target);
  source.define_element("ELEMENT", job.dtype).define("VALUE", row_of(job.value()).stored).define("ADD", job.add);
  return source.declare(report_function, {"report_index"});
}

inline RoutinePlan serial_plan(const Job& job, bool compensated, const Target& target) {
  // On a CPU, spans are whole cache lines, and as long as leaves one for each core.
  const Size share = ceil_div(job.inner, ceil_div(target.compute_units, job.outer));
  const Size span = target.gpu || job.index_inner > 1 ? Size(1) : ceil_div(share, 64) * 64;
  RoutinePlan plan;
  std::vector arguments{result_argument(0), input_argument(1), input_argument(2), reports_argument, check_argument};
  for (const Size size : {job.n, job.m, job.inner, job.index_outer, job.index_inner, span}) {
    arguments.push_back(size_argument(size));
  }
  if (compensated) arguments.push_back(add_scratch(plan, job.outer * job.n * job.inner * size_of(job.value())));
  plan.launches.push_back(source_for(job, target)
                              .define("COMPENSATED", compensated)
                              .launch_tasks(job.name(compensated ? "compensated" : "serial"), serial_kernel, arguments,
                                            job.outer * ceil_div(job.inner, span)));
  return plan;
}

inline int64_t bits_of(int64_t size, int64_t /*unused*/) { return 64 - std::countl_zero(static_cast<uint64_t>(size)); }

inline RoutinePlan sorted_plan(const Job& job, const Target& target) {
  const SortJob sort{.input = input_argument(1),
                     .dtype = i64,
                     .outer = job.index_outer,
                     .n = job.m,
                     .inner = job.index_inner,
                     .name = "indices",
                     .key = "((x) < -parameter || (x) >= parameter ? parameter : (x) < 0 ? (x) + parameter : (x))",
                     .parameter = job.n,
                     .key_bits = formula_of(bits_of, job.n)};
  RoutinePlan plan;
  const RoutineArgument items = add_sort(plan, sort, target);
  RoutineSource source = source_for(job, target);
  define_items(source, sort);
  source.define("FAN", fan).define("ZERO", is_float(job.dtype) ? "-0.0f" : "0");
  source.declare(tree_functions, {"Column", "column_of", "sum_of_updates", "sum_of_blocks"});

  const Size columns = job.outer * job.inner;
  const RoutineArgument tree =
      add_scratch(plan, job.add ? columns * (job.m / (fan - 1)) * size_of(job.value()) : Size());
  const RoutineArgument updates = input_argument(2), m = size_argument(job.m), inner = size_argument(job.inner);
  const RoutineArgument index_outer = size_argument(job.index_outer), index_inner = size_argument(job.index_inner);
  int64_t levels = 0;
  for (Size covered = fan, start = 0, lower_start = 0; job.add && job.m > 4 * covered; covered *= fan, ++levels) {
    const Size sums = columns * (job.m / covered);
    plan.launches.push_back(
        source.launch_tasks(job.name("level"), level_kernel,
                            {items, updates, tree, m, inner, index_outer, index_inner, size_argument(covered),
                             size_argument(start), size_argument(lower_start)},
                            sums));
    lower_start = start;
    start += sums;
  }
  plan.launches.push_back(source.launch_tasks(
      job.name("runs"), runs_kernel,
      {result_argument(0), items, updates, tree, input_argument(1), reports_argument, check_argument,
       size_argument(job.n), m, inner, index_outer, index_inner, size_argument(levels)},
      columns * job.m));
  return plan;
}

class Scatter final : public Routine {
 public:
  explicit Scatter(ScatterMode mode) : add_(mode == ScatterMode::add) {}

  std::string key() const override { return add_ ? "scatter_add" : "scatter"; }
  bool updates_first_input() const override { return true; }
  bool works_on_rows() const override { return true; }
  bool shares_one_row(size_t input) const override { return input == 1; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& /*results*/,
                   const Target& target) const override {
    const auto& [base, dtype] = inputs[0];
    const Sizes& indices = inputs[1].shape;
    if (inputs[2].shape.elements() == 0) return {};
    const DType kept = add_ && !is_integer(dtype) ? dtype : integer_of(size_of(dtype), false);
    const Job job{add_, kept, base[0], base[1], indices[1], base[2], indices[0], indices[2]};
    const int64_t few = add_ && is_half(dtype) ? 1 : fan;  // each is rounded as it is added
    if (job.m <= few || (!target.gpu && !is_float(job.dtype))) return serial_plan(job, false, target);
    // Compensation costs memory and time in proportion to the base, so it is not for a few updates to a large one.
    if (!target.gpu && job.n <= 16 * job.m) return serial_plan(job, true, target);
    return sorted_plan(job, target);
  }

 private:
  bool add_;
};

}  // namespace scattering

KILN_INLINE std::shared_ptr<const Routine> scatter_routine(ScatterMode mode) {
  return std::make_shared<scattering::Scatter>(mode);
}

}  // namespace kiln::detail
