// How a grid is cut up for several steps at once, and whether that pays.
//
//   +-----------------------+  A work-group takes a tile through all steps of a pass. Each work-item keeps a patch of it
//   |  halo                 |  in registers, and gets its neighbours' cells through local memory. With each step, more of
//   |    +---+---+---+      |  the halo turns into rubbish. What lies inside it is stored.
//   |    |   |   |   |      |
//   |    +---+---+---+      |
//   +-----------------------+
#pragma once

#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "stencil.hpp"

namespace kiln::detail {

struct TimeTile {
  Point patch, items;  // the cells of a work-item, and the work-items of a work-group
  Point halo{};        // on each side
  int steps = 1;       // the most of a pass
  bool core = false;   // tiles within the stencil's core have code of their own, which tests no position

  Point shape() const {
    return Point::of([&](int axis) { return patch[axis] * items[axis]; });
  }
  Point inside() const { return shape() - halo - halo; }
  Point tiles(const Point& grid) const {
    return Point::of([&](int axis) { return (grid[axis] + inside()[axis] - 1) / inside()[axis]; });
  }
};

/// A term that is read at a shift, and so in other patches.
struct Exchange {
  int term;
  int round;              // those of one round share a barrier, and follow from those of earlier rounds alone
  std::vector<int> sent;  // the numbers of the patch's cells that others read
  int received = 0;       // cells
};

/// Where a cell that is counted from the start of one patch lies: in which patch from there, and where in that.
struct Neighbour {
  Point patch, cell;
};
KILN_INLINE Neighbour neighbour_at(const Point& cell, const Point& patch);

KILN_INLINE std::vector<Exchange> exchanges_of(const Stencil& stencil, const Point& patch, bool core_only);

/// The elements of an exchange's local array that lie before the first work-item's, and after the last's.
KILN_INLINE int64_t slack_of(const Stencil& stencil, const TimeTile& tile);

/// The quickest for `steps` steps between whose ends no state is needed, if it beats a launch for each.
KILN_INLINE std::optional<TimeTile> time_tile(const Stencil& stencil, int steps, const Target& target);

}  // namespace kiln::detail
