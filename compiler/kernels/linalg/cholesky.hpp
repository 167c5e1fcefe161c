// Cholesky's factorisation of narrow blocks, a work-item for each row. Only lower triangles are read.
//
// The rows below a diagonal block are shared among teams, each of which factors that block again for itself. None may
// overwrite it meanwhile, and no later step needs its factor, so all diagonal blocks are stored by one last launch.
//
//   [D]                D   factored by each team of its panel, and stored at the end
//   [0][D]             0   the rows of the panel's first team
//   [0][0][D]
//   [1][0][0][D]
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "../../base/format.hpp"
#include "workspace.hpp"

namespace kiln::detail::factoring {

// With `below` 0, a task is a diagonal block. A root waits in the spare column, since others still read its place.
inline constexpr std::string_view cholesky_kernel = R"((
    global const VALUE* a, global VALUE* factor, global long* reports, long check, long n, long first, long width,
    long below, long parts) {
  OWN_WORKSPACE(block);
  FOR_EACH_TASK(task) {
    const long matrix = task / parts, part = task % parts;
    const long corner = below > 0 ? first : part * width, own_row = corner + width + part * below;
    const int side = task < tasks ? min(width, n - corner) : 0, rest = side > 0 ? clamp(n - own_row, 0L, below) : 0;
    const long top = (matrix * n + corner) * n + corner, own = (matrix * n + own_row) * n + corner;
    FOR_EACH_ELEMENT(r, c, side + rest, side, WIDTH) {
      AT(r, c) = c > r ? 0 : a[(r < side ? top + r * n : own + (r - side) * n) + c];
    }
    SYNC();
    for (int j = 0; j < width; ++j) {
      for (int r = j + LANE; r < side + rest; r += TEAM) {
        VALUE square = AT(j, j), value = AT(r, j);
        for (int k = 0; k < j; ++k) {
          square = MULTIPLY_ADD(-AT(j, k), AT(j, k), square);
          value = MULTIPLY_ADD(-AT(r, k), AT(j, k), value);
        }
        const VALUE root = sqrt(square);
        AT(r, r == j ? WIDTH : j) = r == j ? root : value / root;
        if (r == j && !(square > 0)) report_index(reports, check, matrix);
      }
      SYNC();
    }
    FOR_EACH_ELEMENT(r, c, rest, side, WIDTH) factor[own + r * n + c] = AT(side + r, c);
    FOR_EACH_ELEMENT(r, c, below > 0 ? 0 : side, side, WIDTH) factor[top + r * n + c] = AT(r, r == c ? WIDTH : c);
    SYNC();
  }
})";

/// On matrices [batch, n, n], with a check that is given the place of one that is not positive definite.
class Cholesky final : public Routine {
 public:
  enum class Part : uint8_t {
    whole,     // gives the factor, of matrices that are no wider than `panel`
    panel,     // changes the rows below the diagonal block of `panel`
    diagonal,  // changes each diagonal block of that width
  };

  Cholesky(Part part, Stretch panel) : part_(part), panel_(panel) {}

  std::string key() const override {
    return formatted("cholesky {} {} {}", static_cast<int>(part_), panel_.first, panel_.count);
  }
  bool updates_first_input() const override { return part_ != Part::whole; }
  bool works_on_rows() const override { return true; }

  RoutinePlan plan(const std::vector<ArrayType>& inputs, const std::vector<ArrayType>& /*results*/,
                   const Target& target) const override {
    const auto& [shape, dtype] = inputs[0];
    const Size n = shape[1], width = lesser(panel_.count, n);
    const int64_t rounded = rounded_width(width, target), rows = part_ == Part::whole ? rounded : 4 * rounded;
    const Size below = part_ == Part::panel ? rows - width : Size();
    const Size parts = part_ == Part::panel ? ceil_div(n - panel_.end(), below) : ceil_div(n, width);

    BlockSource source("cholesky(a)", {dtype, shape[0] * parts, team_size(rows, target), rows, rounded + 1}, target);
    source.define("WIDTH", rounded).with_reports();
    RoutinePlan plan;
    source.add_launch(plan, "cholesky", cholesky_kernel,
                      {updates_first_input() ? result_argument(0) : input_argument(0), result_argument(0),
                       reports_argument, check_argument, size_argument(n), size_argument(panel_.first),
                       size_argument(width), size_argument(below), size_argument(parts)});
    return plan;
  }

 private:
  Part part_;
  Stretch panel_;
};

}  // namespace kiln::detail::factoring
