// Gaussian elimination with partial pivoting, of a panel: a few columns, from their diagonal down. Each pivot is sought
// among all rows, so one team has the whole panel. A second launch moves the rest of the rows that it has exchanged.
//
//   [   done   ]
//   [ ][P][    ]      P   the panel
//   [ ][P][    ]
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../../base/format.hpp"
#include "../../base/hardware.hpp"
#include "workspace.hpp"

namespace kiln::detail::factoring {

// Row numbers are kept as VALUEs, which hold those of any matrix that memory does.
inline constexpr std::string_view pivot_functions = R"(
typedef struct { VALUE size, row; } Candidate;

// Of every `stride`th of `count` candidates, the first row that has the largest size.
Candidate best_of(SPACE const VALUE* sizes, int count, int stride) {
  Candidate best = {sizes[0], sizes[ROWS_AFTER]};
  for (int k = 1; k < count; ++k) {
    const Candidate other = {sizes[k * stride], sizes[ROWS_AFTER + k * stride]};
    const bool better = (other.size > best.size) | ((other.size == best.size) & (other.row < best.row));
    best.size = better ? other.size : best.size;
    best.row = better ? other.row : best.row;
  }
  return best;
}

void subtract_row(SPACE VALUE* restrict row, SPACE const VALUE* restrict pivots, VALUE multiple, int count) {
  for (int c = 0; c < count; ++c) row[c] = MULTIPLY_ADD(-multiple, pivots[c], row[c]);
})";

// Each row carries its first number along, in the column after the panel. NaN is chosen as a pivot, so that it shows.
inline constexpr std::string_view lu_kernel = R"((
    global const VALUE* a, global VALUE* factors, global const int* earlier, global int* order, global int* moves,
    long n, long first, long columns) {
  OWN_WORKSPACE(block);
  const int width = columns;
  FOR_EACH_TASK(matrix) {
    const int height = matrix < tasks ? n - first : 0;
    const long corner = (matrix * n + first) * n + first;
    FOR_EACH_ELEMENT(r, c, height, width, WIDTH) AT(r, c) = a[corner + r * n + c];
    for (int r = LANE; r < height; r += TEAM) AT(r, width) = r;
    SYNC();
    int exchanges = 0;
    for (int j = 0; j < width; ++j) {
      Candidate best = {-1, j};
      for (int r = j + LANE; r < height; r += TEAM) {
        const VALUE size = isnan(AT(r, j)) ? INFINITY : fabs(AT(r, j));
        if (size > best.size) best.size = size, best.row = r;
      }
      block[LANE] = best.size, block[TEAM + LANE] = best.row;
      SYNC();
      for (int count = TEAM / FAN; count >= LAST_COUNT; count /= FAN) {
        if (LANE < count) {
          best = best_of(block + LANE, FAN, count);
          block[LANE] = best.size, block[TEAM + LANE] = best.row;
        }
        SYNC();
      }
      const int pivot = best_of(block, LAST_COUNT, 1).row;
      exchanges += pivot != j;
      for (int c = LANE; c <= width && pivot != j; c += TEAM) {
        const VALUE upper = AT(j, c);
        AT(j, c) = AT(pivot, c), AT(pivot, c) = upper;
      }
      SYNC();
      for (int r = j + 1 + LANE; r < height; r += TEAM) {
        const VALUE multiple = AT(j, j) == 0 ? 0 : AT(r, j) / AT(j, j);
        AT(r, j) = multiple;
        subtract_row(&AT(r, j + 1), &AT(j, j + 1), multiple, width - j - 1);
      }
    }
    SYNC();
    FOR_EACH_ELEMENT(r, c, height, width, WIDTH) factors[corner + r * n + c] = AT(r, c);
    const long list = matrix * (n + 1);
    for (int r = LANE; r < n && height > 0; r += TEAM) {
      const int from = r < first ? r : first + (int)AT(r - first, width);
      order[list + r] = first > 0 ? earlier[list + from] : from;
    }
    if (LANE == 0 && height > 0) order[list + n] = exchanges + (first > 0 ? earlier[list + n] : 0);
    for (int r = LANE; r < height && width < n; r += TEAM) {
      const int from = AT(r, width);
      if (r < width) moves[matrix * 2 * width + r] = from;
      if (from < width) moves[(matrix * 2 + 1) * width + from] = r;
    }
    SYNC();
  }
})";

// `moves` says where each of the top rows comes from, and then where each goes. No other row changes but to take one.
inline constexpr std::string_view exchange_kernel = R"((
    global VALUE* a, global const int* moves, long n, long first, long width, long parts) {
  OWN_WORKSPACE(block);
  FOR_EACH_TASK(task) {
    const long matrix = task / parts, start = task % parts * SPAN, top = (matrix * n + first) * n;
    const int rows = task < tasks ? 2 * width : 0, count = min((long)SPAN, n - width - start);
    global const int* own = moves + matrix * 2 * width;
    FOR_EACH_ELEMENT(r, c, rows, count, SPAN) {
      AT(r, c) = a[top + (r < width ? own[r] : r - width) * n + start + c + (start + c < first ? 0 : width)];
    }
    SYNC();
    FOR_EACH_ELEMENT(r, c, rows, count, SPAN) {
      const int to = r < width ? r : own[r];
      if (r < width || to >= width) a[top + to * n + start + c + (start + c < first ? 0 : width)] = AT(r, c);
    }
    SYNC();
  }
})";

inline Workspace panel_workspace(DType dtype, Size batch, Size height, Size width, const Target& target) {
  const int team = team_size(lesser(height, hardware::group_items), target);
  return {dtype, batch, team, height, rounded_width(width, target) + 1, 2 * team};
}

/// From matrices [batch, n, n] and the order of their rows so far, the same after `panel`. An order is i32
/// [batch, n + 1]: the row of the first matrix that each row was, and last the number of exchanges. The first panel
/// takes none. With `whole`, the matrices are no wider than the panel.
class EliminatePanel final : public Routine {
 public:
  EliminatePanel(Stretch panel, bool whole) : panel_(panel), whole_(whole) {}

  std::string key() const override { return formatted("lu {} {} {}", panel_.first, panel_.count, whole_); }
  bool updates_first_input() const override { return !whole_; }
  bool works_on_rows() const override { return true; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& /*results*/,
                   const Target& target) const override {
    constexpr int fan = 8, span = 32;
    const auto& [shape, dtype] = inputs[0];
    const Size batch = shape[0], n = shape[1], width = lesser(panel_.count, n - panel_.first);
    const RoutineArgument factors = result_argument(0), order = result_argument(1);
    const Workspace space = panel_workspace(dtype, batch, n - panel_.first, width, target);
    int last_count = space.team;
    while (last_count > fan) last_count /= fan;

    RoutinePlan plan;
    const RoutineArgument moves = add_scratch(plan, whole_ ? Size() : batch * 2 * width * size_of(i32));
    BlockSource source("lu(a)", space, target);
    source.define("WIDTH", space.pitch - 1).define("FAN", fan).define("LAST_COUNT", last_count);
    source.define("ROWS_AFTER", space.team).declare(pivot_functions, {"Candidate", "best_of", "subtract_row"});
    source.add_launch(plan, "lu", lu_kernel,
                      {whole_ ? input_argument(0) : factors, factors, panel_.first > 0 ? input_argument(1) : order,
                       order, moves, size_argument(n), size_argument(panel_.first), size_argument(width)});
    if (whole_) return plan;

    const Size parts = ceil_div(n - width, span);
    const Workspace rows{dtype, batch * parts, team_size(16 * span, target), greater(2 * width, 64), span};
    BlockSource exchange("the exchanges of lu(a)", rows, target);
    exchange.define("SPAN", span);
    exchange.add_launch(
        plan, "exchange_rows", exchange_kernel,
        {factors, moves, size_argument(n), size_argument(panel_.first), size_argument(width), size_argument(parts)});
    return plan;
  }

 private:
  Stretch panel_;
  bool whole_;
};

}  // namespace kiln::detail::factoring
