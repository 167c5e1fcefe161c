// Each place in the base has one writer, so there are no atomics. Where a column's updates are few, or the device is a
// CPU, one task applies them in order. Otherwise the indices are sorted, and the task at the end of each run of equal
// indices writes for the run. It folds a long run through a tree of block totals, as one queries a segment tree:
//
//   level 2                     [===============]
//   level 1             [===]   [   |   |   |   ]   [===]
//   updates       = = [ | | | ] ...             ... [ | | | ] = = =
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "../base/format.hpp"
#include "merge_sort.hpp"
#include "report.hpp"
#include "scatter.hpp"
#include "totals.hpp"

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
#elif FOLDS
        const Total total = combine(total_of(ELEMENT_LOAD(base, to + c)), total_of(ELEMENT_LOAD(updates, from + c)));
        ELEMENT_STORE(base, to + c, value_of(total));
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

Total of_updates(Column column, long begin, long end) {
  Total total = total_of(IDENTITY);
  for (long j = begin; j < end; ++j) {
    total = combine(total, total_of(ELEMENT_LOAD(column.updates, POSITION(column.items[j]) * column.inner)));
  }
  return total;
}

Total of_blocks(global const Total* blocks, long inner, long begin, long end) {
  Total total = total_of(IDENTITY);
  for (long j = begin; j < end; ++j) total = combine(total, blocks[j * inner]);
  return total;
})";

// Only a block within one run is ever read.
inline constexpr std::string_view level_kernel = R"((
    global const ITEM* items, global const ELEMENT* updates, global Total* tree, long m, long inner, long index_outer,
    long index_inner, long covered, long level_start, long lower_start) {
  const long blocks = m / covered, lower_blocks = m / (covered / FAN);
  FOR_EACH_TASK(task) {
    const long c = task % inner, block = task / inner % blocks, outer = task / inner / blocks;
    const Column column = column_of(items, updates, outer, c, m, inner, index_outer, index_inner);
    if (KEY(column.items[block * covered]) != KEY(column.items[(block + 1) * covered - 1])) continue;
    global const Total* lower = tree + lower_start + outer * lower_blocks * inner + c;
    tree[level_start + task] = covered == FAN ? of_updates(column, block * FAN, (block + 1) * FAN)
                                              : of_blocks(lower, inner, block * FAN, (block + 1) * FAN);
  }
})";

inline constexpr std::string_view runs_kernel = R"((
    global ELEMENT* base, global const ITEM* items, global const ELEMENT* updates, global const Total* tree,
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
#if FOLDS
    long begin = j, end = j + 1, step = 1;
    for (; step <= begin && KEY(column.items[begin - step]) == index; step *= 2) begin -= step;
    for (step /= 2; step > 0; step /= 2) {
      if (step <= begin && KEY(column.items[begin - step]) == index) begin -= step;
    }
    Total total = total_of(IDENTITY);
    for (long level = 0, blocks = m, level_start = 0; begin < end; ++level, blocks /= FAN) {
      // The whole blocks in [left, right) are left to the level above.
      const long left = level < levels ? min((begin + FAN - 1) / FAN * FAN, end) : end;
      const long right = max(end / FAN * FAN, left);
      if (level == 0) {
        total = combine(total, combine(of_updates(column, begin, left), of_updates(column, right, end)));
      } else {
        global const Total* row = tree + level_start + outer * blocks * inner + c;
        total = combine(total, combine(of_blocks(row, inner, begin, left), of_blocks(row, inner, right, end)));
        level_start += tasks / m * blocks;
      }
      begin = left / FAN;
      end = right / FAN;
    }
    ELEMENT_STORE(base, to, value_of(combine(total_of(ELEMENT_LOAD(base, to)), total)));
#else
    base[to] = column.updates[POSITION(column.items[j]) * inner];
#endif
  }
})";

/// The children of a block in the tree, and the most updates that one task applies on a GPU.
inline constexpr int64_t fan = 32;

struct Mode {
  std::string_view name, expression;
  Op op;
};

/// In the order of ScatterMode.
inline constexpr std::array<Mode, 5> modes{{
    {"scatter", "base[indices] = updates", Op::copy},
    {"scatter_add", "base[indices] += updates", Op::add},
    {"scatter_prod", "base[indices] *= updates", Op::multiply},
    {"scatter_max", "base[indices] = maximum(base[indices], updates)", Op::maximum},
    {"scatter_min", "base[indices] = minimum(base[indices], updates)", Op::minimum},
}};

struct Job {
  Mode mode;
  DType dtype;  // unsigned where only the width matters, which makes fewer kernels and lets integers wrap
  Size outer, n, m, inner, index_outer, index_inner;

  bool folds() const { return mode.op != Op::copy; }
  Totals totals() const { return {folds() ? mode.op : Op::add, dtype}; }  // an assignment combines nothing
  std::string name(std::string_view method) const { return fmt::format("{}_{}_{}", mode.name, method, dtype); }
};

inline RoutineSource source_for(const Job& job, const Target& target) {
  RoutineSource source("scatter", job.mode.expression, target);
  job.totals().declare_in(source.define_element("ELEMENT", job.dtype).define("FOLDS", job.folds()));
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
  if (compensated) arguments.push_back(add_scratch(plan, job.outer * job.n * job.inner * job.totals().bytes()));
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
  source.define("FAN", fan);
  source.declare(tree_functions, {"Column", "column_of", "of_updates", "of_blocks"});

  const Size columns = job.outer * job.inner;
  const RoutineArgument tree =
      add_scratch(plan, job.folds() ? columns * (job.m / (fan - 1)) * job.totals().bytes() : Size());
  const RoutineArgument updates = input_argument(2), m = size_argument(job.m), inner = size_argument(job.inner);
  const RoutineArgument index_outer = size_argument(job.index_outer), index_inner = size_argument(job.index_inner);
  int64_t levels = 0;
  for (Size covered = fan, start = 0, lower_start = 0; job.folds() && job.m > 4 * covered; covered *= fan, ++levels) {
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
  explicit Scatter(ScatterMode mode) : mode_(modes[static_cast<size_t>(mode)]) {}

  std::string key() const override { return std::string(mode_.name); }
  bool updates_first_input() const override { return true; }
  bool works_on_rows() const override { return true; }
  bool shares_one_row(size_t input) const override { return input == 1; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& /*results*/,
                   const Target& target) const override {
    const auto& [base, dtype] = inputs[0];
    const Sizes& indices = inputs[1].shape;
    if (inputs[2].shape.elements() == 0) return {};
    const Op op = mode_.op;
    const bool arithmetic = op == Op::add || op == Op::multiply, rounds = arithmetic && is_float(dtype);
    const bool only_width = op == Op::copy || (arithmetic && is_integer(dtype));
    const DType kept = only_width ? integer_of(size_of(dtype), false) : dtype;
    const Job job{mode_, kept, base[0], base[1], indices[1], base[2], indices[0], indices[2]};
    // In the base, a total would be rounded to 16 bits after each update, and a product might overflow on its way.
    const int64_t few = rounds && (is_half(dtype) || op == Op::multiply) ? 1 : fan;
    if (job.m <= few || (!target.gpu && !rounds)) return serial_plan(job, false, target);
    // Compensation costs memory and time in proportion to the base, so it is not for a few updates to a large one.
    if (!target.gpu && op == Op::add && job.n <= 16 * job.m) return serial_plan(job, true, target);
    return sorted_plan(job, target);
  }

 private:
  Mode mode_;
};

}  // namespace scattering

KILN_INLINE std::shared_ptr<const Routine> scatter_routine(ScatterMode mode) {
  return std::make_shared<scattering::Scatter>(mode);
}

}  // namespace kiln::detail
