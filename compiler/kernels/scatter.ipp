// Where a column's updates are few, or the device is a CPU, one task applies them in order. A GPU adds many elements as
// integers (scatter_sums). Otherwise the indices are sorted, and the task at the end of each run of equal indices
// writes for the run. It folds a long run through a tree of block totals, as one queries a segment tree:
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
#include "scatter.hpp"
#include "scatter_sums.hpp"

namespace kiln::detail {
namespace scattering {

// A task owns `span` columns that share their indices. With COMPENSATED, `lost` holds what rounding took from each
// element so far, and gives it back at the next update.
inline constexpr std::string_view serial_kernel = R"((
    global ELEMENT* restrict base, global const INDEX* restrict indices, global const ELEMENT* restrict updates,
    global long* reports, long check, long n, long m, long inner, long index_outer, long index_inner, long span
#if COMPENSATED
    , global VALUE* restrict lost
#endif
) {
  const long spans = (inner + span - 1) / span;
  FOR_EACH_TASK(task) {
    const long outer = task / spans, column = task % spans * span, count = min(span, inner - column);
    global const INDEX* line =
        indices + (index_outer > 1 ? outer * m * index_inner : 0) + (index_inner > 1 ? column : 0);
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

// A task owns COLUMNS columns that share their indices, `lanes` apart. The tree is [level][outer][block][lane]. Level 0
// is the updates in sorted order, and is not stored.
inline constexpr std::string_view tree_functions = R"(
typedef struct {
  global const ITEM* items;       // the sorted indices of these columns
  global const ELEMENT* updates;  // the first column's first
  long lanes;
} Columns;

typedef struct { Total of[COLUMNS]; } Row;

Columns columns_of(global const ITEM* items, global const ELEMENT* updates, long outer, long lane, long m, long lanes,
                   long index_outer, long index_inner) {
  const long line = (index_outer > 1 ? outer * index_inner : 0) + (index_inner > 1 ? lane : 0);
  const Columns result = {items + line * m, updates + outer * m * lanes * COLUMNS + lane, lanes};
  return result;
}

Row of_nothing(void) {
  Row row;
  EACH(c, COLUMNS) row.of[c] = total_of(IDENTITY);
  return row;
}

Row joined(Row a, Row b) {
  EACH(c, COLUMNS) a.of[c] = combine(a.of[c], b.of[c]);
  return a;
}

Row of_updates(Columns own, long begin, long end) {
  Row row = of_nothing();
  for (long j = begin; j < end; ++j) {
    const long first = POSITION(own.items[j]) * COLUMNS;
    EACH(c, COLUMNS) row.of[c] = combine(row.of[c], total_of(ELEMENT_LOAD(own.updates, (first + c) * own.lanes)));
  }
  return row;
}

Row of_blocks(global const Row* blocks, long lanes, long begin, long end) {
  Row row = of_nothing();
  for (long j = begin; j < end; ++j) row = joined(row, blocks[j * lanes]);
  return row;
})";

// Only a block within one run is ever read.
inline constexpr std::string_view level_kernel = R"((
    global const ITEM* items, global const ELEMENT* updates, global Row* tree, long m, long lanes, long index_outer,
    long index_inner, long covered, long level_start, long lower_start) {
  const long blocks = m / covered, lower_blocks = m / (covered / FAN);
  FOR_EACH_TASK(task) {
    const long lane = task % lanes, block = task / lanes % blocks, outer = task / lanes / blocks;
    const Columns own = columns_of(items, updates, outer, lane, m, lanes, index_outer, index_inner);
    if (KEY(own.items[block * covered]) != KEY(own.items[(block + 1) * covered - 1])) continue;
    global const Row* lower = tree + lower_start + outer * lower_blocks * lanes + lane;
    tree[level_start + task] = covered == FAN ? of_updates(own, block * FAN, (block + 1) * FAN)
                                              : of_blocks(lower, lanes, block * FAN, (block + 1) * FAN);
  }
})";

inline constexpr std::string_view runs_kernel = R"((
    global ELEMENT* base, global const ITEM* items, global const ELEMENT* updates, global const Row* tree,
    global const INDEX* indices, global long* reports, long check, long n, long m, long lanes, long index_outer,
    long index_inner, long levels) {
  FOR_EACH_TASK(task) {
    const long lane = task % lanes, j = task / lanes % m, outer = task / lanes / m;
    const Columns own = columns_of(items, updates, outer, lane, m, lanes, index_outer, index_inner);
    const ulong index = KEY(own.items[j]);
    if (j + 1 < m && KEY(own.items[j + 1]) == index) continue;
    if (index == (ulong)n) {
      const long row = (index_outer > 1 ? outer * m : 0) + POSITION(own.items[j]);
      report_index(reports, check, indices[row * index_inner + (index_inner > 1 ? lane : 0)]);
      continue;
    }
    global ELEMENT* places = base + (outer * n + index) * lanes * COLUMNS + lane;
#if FOLDS
    Row old;
    EACH(c, COLUMNS) old.of[c] = total_of(ELEMENT_LOAD(places, c * lanes));
    long begin = j, end = j + 1, step = 1;
    for (; step <= begin && KEY(own.items[begin - step]) == index; step *= 2) begin -= step;
    for (step /= 2; step > 0; step /= 2) {
      if (step <= begin && KEY(own.items[begin - step]) == index) begin -= step;
    }
    Row total = of_nothing();
    for (long level = 0, blocks = m, level_start = 0; begin < end; ++level, blocks /= FAN) {
      // The whole blocks in [left, right) are left to the level above.
      const long left = level < levels ? min((begin + FAN - 1) / FAN * FAN, end) : end;
      const long right = max(end / FAN * FAN, left);
      if (level == 0) {
        total = joined(total, joined(of_updates(own, begin, left), of_updates(own, right, end)));
      } else {
        global const Row* row = tree + level_start + outer * blocks * lanes + lane;
        total = joined(total, joined(of_blocks(row, lanes, begin, left), of_blocks(row, lanes, right, end)));
        level_start += tasks / m * blocks;
      }
      begin = left / FAN;
      end = right / FAN;
    }
    total = joined(old, total);
    EACH(c, COLUMNS) ELEMENT_STORE(places, c * lanes, value_of(total.of[c]));
#else
    EACH(c, COLUMNS) places[c * lanes] = own.updates[(POSITION(own.items[j]) * COLUMNS + c) * lanes];
#endif
  }
})";

/// The children of a block in the tree, and the most updates that one task applies on a GPU.
inline constexpr int64_t fan = 32;

/// In the order of ScatterMode.
inline constexpr std::array<Mode, 5> modes{{
    {"scatter", "base[indices] = updates", Op::copy},
    {"scatter_add", "base[indices] += updates", Op::add},
    {"scatter_prod", "base[indices] *= updates", Op::multiply},
    {"scatter_max", "base[indices] = maximum(base[indices], updates)", Op::maximum},
    {"scatter_min", "base[indices] = minimum(base[indices], updates)", Op::minimum},
}};

inline RoutinePlan serial_plan(const Job& job, bool compensated, const Target& target) {
  // On a CPU, spans are whole cache lines, and as long as leaves one for each core.
  const Size share = ceil_div(job.inner, ceil_div(target.compute_units, job.outer));
  const Size span = target.gpu || job.index_inner > 1 ? Size(1) : ceil_div(share, 64) * 64;
  RoutinePlan plan;
  std::vector arguments{result_argument(0), input_argument(1), input_argument(2), reports_argument, check_argument};
  for (const Size size : {job.n, job.m, job.inner, job.index_outer, job.index_inner, span}) {
    arguments.push_back(size_argument(size));
  }
  if (compensated) arguments.push_back(add_scratch(plan, job.places() * job.totals().bytes()));
  plan.launches.push_back(job.source(target)
                              .define("COMPENSATED", compensated)
                              .launch_tasks(job.name(compensated ? "compensated" : "serial"), serial_kernel, arguments,
                                            job.outer * ceil_div(job.inner, span)));
  return plan;
}

inline int64_t bits_of(int64_t size, int64_t /*unused*/) { return 64 - std::countl_zero(static_cast<uint64_t>(size)); }

inline RoutinePlan sorted_plan(const Job& job, const Target& target) {
  const SortJob sort{.input = input_argument(1),
                     .dtype = job.index_dtype,
                     .outer = job.index_outer,
                     .n = job.m,
                     .inner = job.index_inner,
                     .name = "indices",
                     .key = "((x) < -parameter || (x) >= parameter ? parameter : (x) < 0 ? (x) + parameter : (x))",
                     .parameter = job.n,
                     .key_bits = formula_of(bits_of, job.n)};
  RoutinePlan plan;
  const RoutineArgument items = add_sort(plan, sort, target);
  RoutineSource source = job.source(target);
  define_items(source, sort);
  const int together = target.gpu && job.index_inner == 1 && job.inner >= 32 && job.inner % 4 == 0 ? 4 : 1;
  source.define("FAN", fan).define("COLUMNS", together);
  source.declare(tree_functions, {"Columns", "Row", "columns_of", "of_nothing", "joined", "of_updates", "of_blocks"});

  const Size columns = job.outer * job.inner / together;
  const RoutineArgument tree =
      add_scratch(plan, job.folds() ? columns * together * (job.m / (fan - 1)) * job.totals().bytes() : Size());
  const RoutineArgument updates = input_argument(2), m = size_argument(job.m),
                        lanes = size_argument(job.inner / together);
  const RoutineArgument index_outer = size_argument(job.index_outer), index_inner = size_argument(job.index_inner);
  int64_t levels = 0;
  for (Size covered = fan, start = 0, lower_start = 0; job.folds() && job.m > 4 * covered; covered *= fan, ++levels) {
    const Size sums = columns * (job.m / covered);
    plan.launches.push_back(
        source.launch_tasks(job.name("level"), level_kernel,
                            {items, updates, tree, m, lanes, index_outer, index_inner, size_argument(covered),
                             size_argument(start), size_argument(lower_start)},
                            sums));
    lower_start = start;
    start += sums;
  }
  plan.launches.push_back(source.launch_tasks(
      job.name("runs"), runs_kernel,
      {result_argument(0), items, updates, tree, input_argument(1), reports_argument, check_argument,
       size_argument(job.n), m, lanes, index_outer, index_inner, size_argument(levels)},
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
    const Job job{mode_, kept, inputs[1].dtype, base[0], base[1], indices[1], base[2], indices[0], indices[2]};
    // In the base, a total would be rounded to 16 bits after each update, and a product might overflow on its way.
    const int64_t few = rounds && (is_half(dtype) || op == Op::multiply) ? 1 : fan;
    if (job.m <= few || (!target.gpu && !rounds)) return serial_plan(job, false, target);
    // Compensation costs memory and time in proportion to the base, so it is not for a few updates to a large one.
    if (!target.gpu && op == Op::add && job.n <= 16 * job.m) return serial_plan(job, true, target);
    return target.gpu && suits_integer_sums(job) ? integer_sums_plan(job, target) : sorted_plan(job, target);
  }

 private:
  Mode mode_;
};

}  // namespace scattering

KILN_INLINE std::shared_ptr<const Routine> scatter_routine(ScatterMode mode) {
  return std::make_shared<scattering::Scatter>(mode);
}

}  // namespace kiln::detail
