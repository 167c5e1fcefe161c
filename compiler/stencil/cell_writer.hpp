// What a GPU's patches and a CPU's blocks have in common: the code of a term at a cell, and a cell's address.
//
// In the text, `first_row` is the tile's first row, which may lie beyond the grid, and `own_row` counts from there.
// `row0` is that row brought onto the grid, and `row1` the next one. Planes and columns have like names.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "../base/format.hpp"
#include "../emit/arithmetic.hpp"
#include "time_tile.hpp"

namespace kiln::detail::stencil_writing {

using Term = Stencil::Term;
using Code = Term::Code;

inline constexpr std::array<const char*, grid_axes> axis_names{"plane", "row", "column"};

/// Of a cell on the grid, as text.
using Coordinates = std::array<std::string, grid_axes>;

inline void extend(std::string& text, std::string_view joint, const std::string& more) {
  text += text.empty() ? more : formatted(" {} {}", joint, more);
}

/// Writes either the code for cells in the stencil's core, or that for any cell.
class CellWriter {
 public:
  CellWriter(Writer& out, const Stencil& stencil, const TimeTile& tile, bool core, int width)
      : out_(out),
        arithmetic_(out, width),
        stencil_(stencil),
        tile_(tile),
        core_(core),
        width_(width),
        slack_(slack_of(stencil, tile, out.target)) {}
  CellWriter(const CellWriter&) = delete;
  CellWriter& operator=(const CellWriter&) = delete;
  virtual ~CellWriter() = default;

 protected:
  /// The register with a term that is not computed at this cell, but kept. Otherwise empty.
  virtual std::string kept(int id, const Point& cell) = 0;

  /// Where on the grid each lane is.
  virtual std::string coordinate(int axis, const Point& cell) = 0;

  std::string type_of(int term) { return out_.type(stencil_.terms[term].dtype); }

  template <class Visit>
  void each_carry(Visit visit) const {
    for (int carry = 0; carry < stencil_.carries(); ++carry) {
      if (!core_ || !stencil_.keeps_a_rim[carry]) visit(carry);
    }
  }

  /// The register with a term's value.
  std::string value(int id, const Point& cell) {
    const Term& term = stencil_.terms[id];
    if (std::string name = kept(id, cell); !name.empty()) return name;
    if (term.code == Code::scalar) return arithmetic_.splat({formatted("s{}", term.input), term.dtype});
    if (term.code == Code::element) return arithmetic_.splat({formatted("element{}", id), term.dtype});
    if (term.code == Code::zero) return arithmetic_.identity(Op::add, term.dtype);
    if (term.code == Code::shift) return value(term.operands[0], cell + term.by);
    if (term.code == Code::select && core_ && stencil_.in_core(term) >= 0) return value(stencil_.in_core(term), cell);
    std::string& known = names_[formatted("{} at {}", id, tile_.patch.number_of(cell))];
    if (!known.empty()) return known;
    std::vector<Register> operands;
    for (const int operand : term.operands) operands.push_back({value(operand, cell), stencil_.terms[operand].dtype});
    if (term.code == Code::apply) return known = declared(term.dtype, arithmetic_.apply(term.op, term.dtype, operands));
    operands.insert(operands.begin(), {declared(boolean, test(term.box, cell)), boolean});
    return known = declared(term.dtype, arithmetic_.apply(Op::where, term.dtype, operands));
  }

  /// Neighbouring cells often ask for the same.
  std::string declared(DType dtype, const std::string& expression) {
    const std::string type = out_.type(dtype, width_);
    std::string& known = names_[type + expression];
    if (known.empty()) known = out_.let(type, out_.fresh("t"), expression);
    return known;
  }

  /// Whether the box has the cell.
  std::string test(const Box& box, const Point& cell) {
    // LLVM 15 packs scalar tests joined by & into AVX-512 masks, and can then abort. In PTX, && takes more registers.
    const char* both = width_ == 1 && out_.target.ptx == 0 ? "&&" : "&";
    std::string condition;
    for (int axis = 0; axis < grid_axes; ++axis) {
      const int64_t low = box.low[axis], length = box.high[axis] - low;
      if (box.step > 1 && stencil_.grid[axis] > 1)
        extend(condition, both, formatted("(({} & 1) == {})", coordinate(axis, cell), low & 1));
      if (core_ || length == stencil_.grid[axis]) continue;
      extend(condition, both,
             formatted("(as_{}({} - {}) < {}u)", out_.type(u32, width_), coordinate(axis, cell), low, length));
    }
    return condition.empty() ? "1" : condition;
  }

  /// The coordinate that lies `further` on from the work-item's own.
  std::string on_grid(int axis, int64_t further) const {
    const int64_t length = stencil_.grid[axis],
                  laps = (tile_.halo[axis] + std::max<int64_t>(-further, 0) + length - 1) / length;
    if (core_) return formatted("first_{0} + own_{0} + {1}", axis_names[axis], further);
    return formatted("(uint)(first_{0} + own_{0} + {1}) % {2}", axis_names[axis], further + laps * length, length);
  }

  /// The index in a load's array of the nearest run of `run` cells that its box has.
  std::string address(const Term& term, const Coordinates& cell, int run) const {
    std::string sum;
    int64_t offset = term.offset;
    for (int axis = 0; axis < grid_axes; ++axis) {
      const int64_t low = term.box.low[axis], high = term.box.high[axis];
      if (term.by[axis] == 0 || high - low == 1) continue;
      std::string at = cell[axis];
      if (!core_ && high - low < stencil_.grid[axis])
        at = formatted("clamp({}, {}, {})", at, low, high - (axis == last_axis ? run : 1));
      if (term.box.step > 1) at = formatted("({} - {}) / {}", at, low, term.box.step);
      if (term.box.step == 1) offset -= low * term.by[axis];
      extend(sum, "+", term.by[axis] == 1 ? at : formatted("{} * {}", at, term.by[axis]));
    }
    if (offset != 0 || sum.empty()) extend(sum, "+", std::to_string(offset));
    return sum;
  }

  Writer& out_;
  Arithmetic arithmetic_;
  const Stencil& stencil_;
  const TimeTile& tile_;
  bool core_;
  int width_;
  int64_t slack_;
  std::vector<KeptTerm> kept_;
  std::map<std::string, std::string> names_;  // of the block's registers: by term and cell, and by expression
};

}  // namespace kiln::detail::stencil_writing
