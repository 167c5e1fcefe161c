// A team has one row, and ACROSS * SPAN columns of its result. Where those are few, it also takes the row's entries by
// turns, and adds up in a tree. A GPU's work-item has one column, and a CPU's a vector of them.
//
//               <-ACROSS->
//     entry 0   [0][1][2][3]      a team of 8
//     entry 1   [4][5][6][7]
//     entry 2   [0][1][2][3]
#pragma once

#include "../base/format.hpp"
#include "../base/hardware.hpp"
#include "routine_source.hpp"
#include "sparse.hpp"

namespace kiln::detail {
namespace sparse_products {

// Terms are added in runs, so that a long sum does not stall.
inline constexpr std::string_view kernel = R"((
    global const long* restrict starts, global const int* restrict columns, global const VALUE* restrict values,
    global const VALUE* restrict x, global VALUE* restrict result, long k, long parts) {
  enum { TURNS = TEAM / ACROSS, RUN = 1024 * TURNS };
#if TEAM > ACROSS
  local VALUE totals[GROUP];
#endif
  FOR_EACH_TASK(task) {
    const long row = parts == 1 ? task : task / parts, first = ((task - row * parts) * ACROSS + LANE % ACROSS) * SPAN;
    const int count = task < tasks ? clamp(k - first, 0L, (long)SPAN) : 0;
    const long begin = count > 0 ? starts[row] : 0, end = count > 0 ? starts[row + 1] : 0;
    VALUE total[SPAN] = {0};
    for (long run = begin + LANE / ACROSS; run < end; run += RUN) {
      VALUE sum[SPAN] = {0};
      for (long entry = run; entry < min(run + RUN, end); entry += TURNS) {
        global const VALUE* line = x + columns[entry] * k + first;
        for (int c = 0; c < (SPAN == 1 ? 1 : count); ++c) sum[c] = MULTIPLY_ADD(values[entry], line[c], sum[c]);
      }
      for (int c = 0; c < SPAN; ++c) total[c] += sum[c];
    }
#if TEAM > ACROSS
    for (int gap = TEAM / 2; gap >= ACROSS; gap /= 2) {
      if (LANE >= gap && LANE < 2 * gap) totals[get_local_id(0)] = total[0];
      SYNC();
      if (LANE < gap) total[0] += totals[get_local_id(0) + gap];
    }
    SYNC();
#endif
    for (int c = 0; c < (SPAN == 1 ? 1 : count); ++c) {
      if (count > 0 && LANE < ACROSS) result[row * k + first + c] = total[c];
    }
  }
})";

class SparseProduct final : public Routine {
 public:
  std::string key() const override { return "sparse product"; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& results,
                   const Target& target) const override {
    constexpr int cpu_span = 32, largest_team = 256, entries_each = 2;
    const auto& [shape, dtype] = results[0];
    const Size rows = shape[0], k = shape[1], usual_row = ceil_div(inputs[1].shape[0], rows);
    const int across = team_size(lesser(k, hardware::warp), target), span = target.gpu || k == 1 ? 1 : cpu_span;
    const Size parts = ceil_div(k, across * span);
    // A warp reads neighbouring entries together. More than that share a row only if the rows are too few.
    const Size most = clamped(hardware::filling(target) / (rows * parts), hardware::warp, largest_team);
    const int team = team_size(clamped(ceil_div(usual_row, entries_each) * across, across, most), target);

    const DType kept = is_integer(dtype) ? integer_of(size_of(dtype), false) : dtype;  // which lets integers wrap
    RoutineSource source("sparse", "matmul(csr, x)", target);
    source.define_arithmetic(kept).define("ACROSS", across).define("SPAN", span);
    return {{source.launch_teams(formatted("sparse_matmul_{}", kept), kernel,
                                 {input_argument(0), input_argument(1), input_argument(2), input_argument(3),
                                  result_argument(0), size_argument(k), size_argument(parts)},
                                 rows * parts, team)},
            {}};
  }
};

}  // namespace sparse_products

KILN_INLINE std::shared_ptr<const Routine> sparse_product_routine() {
  return std::make_shared<sparse_products::SparseProduct>();
}

}  // namespace kiln::detail
