// One step of a stencil, as what each cell of a grid computes.
//
// The grid is a torus, and every term has a value at every cell. Where the program has none, it is rubbish, which a
// select discards or no store takes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "box.hpp"
#include "components.hpp"

namespace kiln::detail {

struct Stencil {
  struct Term {
    enum class Code : uint8_t {
      load,     // array `input`: at `offset` for the first cell of `box`, and on with the strides `by`
      element,  // array `input` at `offset`, for every cell
      scalar,   // scalar `input`
      zero,     // from which a sum starts
      apply,    // `op` to the operands
      shift,    // the operand at the cell that lies `by` further on. The program asks that within `box`
      select,   // the first operand within `box`, else the second
    };
    Code code;
    DType dtype;
    Op op = Op::copy;
    std::vector<int> operands{};  // earlier terms
    int input = 0;
    int64_t offset = 0;
    Box box{};
    Point by{};
    bool operator==(const Term&) const = default;
  };

  Point grid;
  std::vector<Term> terms;  // the first load the carries, of which several may lie in one array
  std::vector<int> next;    // by carry

  /// After n steps, a cell depends on none that is further away than n * reach + margin.
  Point reach{}, margin{};

  /// The cells around the centre at which no select tests its range, and each load that is then left is in its box.
  Box core{};

  /// By carry, whether the core does not use it, like the older of two arrays that take turns. Between passes, only its
  /// rim is stored.
  std::vector<bool> keeps_a_rim{};

  int carries() const { return static_cast<int>(next.size()); }
  int first_axis() const { return grid[0] > 1 ? 0 : grid[1] > 1 ? 1 : last_axis; }
  Point centre() const {
    return Point::of([&](int axis) { return grid[axis] / 2; });
  }

  /// The operand that a select takes in the core; -1 if it takes both in turn.
  int in_core(const Term& select) const {
    return !select.box.spans(centre()) ? select.operands[1] : select.box.step == 1 ? select.operands[0] : -1;
  }

  /// Whether the program reads round the end of an axis.
  KILN_INLINE bool wraps(int axis) const;

  /// By term, whether a step computes or reads it: anywhere, or in the core.
  KILN_INLINE std::vector<bool> used(bool core_only) const;

  /// With so many steps as one. Only the terms and `next` differ.
  KILN_INLINE Stencil repeated(int steps) const;
};

/// Nothing unless the step's varying values are boxes of one grid, of which some are read at a shift.
KILN_INLINE std::optional<Stencil> stencil_of(const SplitStep& split);

}  // namespace kiln::detail
