// Substitution with a narrow diagonal block. A team takes SPAN right-hand sides, and spreads over their rows too, so
// that a single one keeps it busy. An upper triangle is loaded backwards, which makes it a lower one.
//
//   workspace   [t        ][b b b]
//               [t t      ][b b b]
//               [t t t    ][b b b]
//                < WIDTH >  <SPAN>
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../base/format.hpp"
#include "workspace.hpp"

namespace kiln::linalg {

enum class Triangle : uint8_t { lower, upper };

/// A unit diagonal is taken for ones, and not read.
enum class Diagonal : uint8_t { stored, unit };

}  // namespace kiln::linalg

namespace kiln::detail::factoring {

inline constexpr std::string_view triangular_kernel = R"((
    global const VALUE* t, global const VALUE* b, global VALUE* x, global long* reports, long check, long n, long m,
    long first, long width, long first_column, long columns, long parts, long upper, long unit) {
  OWN_WORKSPACE(block);
  FOR_EACH_TASK(task) {
    const long matrix = task / parts, start = task % parts * SPAN;
    const long lead = upper ? first + width - 1 : first, step = upper ? -1 : 1;
    const long corner = (matrix * n + lead) * n + lead, own = (matrix * n + lead) * m + first_column + start;
    const int side = task < tasks ? width : 0, count = min((long)SPAN, columns - start);
    FOR_EACH_ELEMENT(r, c, side, side, WIDTH) AT(r, c) = c > r ? 0 : t[corner + r * (step * n) + c * step];
    FOR_EACH_ELEMENT(r, c, side, count, SPAN) AT(r, WIDTH + c) = b[own + r * (step * m) + c];
    SYNC();
    for (int j = 0; j < width; ++j) {
      for (int c = LANE % SPAN; c < count && j < side; c += TEAM) {
        const VALUE solved = unit ? AT(j, WIDTH + c) : AT(j, WIDTH + c) / AT(j, j);
        for (int r = j + 1 + LANE / SPAN; r < side; r += (TEAM + SPAN - 1) / SPAN) {
          AT(r, WIDTH + c) = MULTIPLY_ADD(-AT(r, j), solved, AT(r, WIDTH + c));
        }
      }
      SYNC();
    }
    FOR_EACH_ELEMENT(r, c, side, count, SPAN) {
      x[own + r * (step * m) + c] = unit ? AT(r, WIDTH + c) : AT(r, WIDTH + c) / AT(r, r);
      if (!unit && AT(r, r) == 0) report_index(reports, check, matrix);
    }
    SYNC();
  }
})";

/// Solves for `rows` of right-hand sides [batch, n, m], by that diagonal block of the triangles [batch, n, n] in input
/// 1. A check is given the place of a triangle with a 0 on its diagonal.
class Substitute final : public Routine {
 public:
  struct Job {
    linalg::Triangle triangle;
    linalg::Diagonal diagonal;
    Stretch rows;
    std::optional<Stretch>
        within{};        // there is no input 1: these columns of the triangles' own matrices are solved for
    bool whole = false;  // the triangles have no more than `rows`
  };

  explicit Substitute(const Job& job) : job_(job) {}

  std::string key() const override {
    const Stretch within = job_.within.value_or(Stretch{});
    return formatted("substitute {} {} {} {} {} {} {}", static_cast<int>(job_.triangle),
                     static_cast<int>(job_.diagonal), job_.rows.first, job_.rows.count, within.first, within.count,
                     job_.whole);
  }
  bool updates_first_input() const override { return !job_.whole; }
  bool works_on_rows() const override { return true; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& /*results*/,
                   const Target& target) const override {
    constexpr int most_span = 32, largest_team = 512;
    const auto& [shape, dtype] = inputs[0];
    const Size n = shape[1], m = shape[2], width = lesser(job_.rows.count, n);
    const Size columns = job_.within ? Size(job_.within->count) : m;
    const int64_t rounded = rounded_width(width, target);
    const int64_t span = target.gpu ? int64_t{power_above(lesser(columns, most_span))} : most_span;
    const Size parts = ceil_div(columns, span);
    const RoutineArgument x = result_argument(0);

    const int team = team_size(lesser(rounded * span, largest_team), target);
    BlockSource source("solve_triangular(t, b)", {dtype, shape[0] * parts, team, rounded, (rounded + span) | 1},
                       target);
    source.define("WIDTH", rounded).define("SPAN", span).with_reports();
    RoutinePlan plan;
    source.add_launch(
        plan, "substitute", triangular_kernel,
        {job_.within ? x : input_argument(1), job_.whole ? input_argument(0) : x, x, reports_argument, check_argument,
         size_argument(n), size_argument(m), size_argument(job_.rows.first), size_argument(width),
         size_argument(job_.within ? job_.within->first : 0), size_argument(columns), size_argument(parts),
         number_argument(job_.triangle == linalg::Triangle::upper),
         number_argument(job_.diagonal == linalg::Diagonal::unit)});
    return plan;
  }

 private:
  Job job_;
};

}  // namespace kiln::detail::factoring
