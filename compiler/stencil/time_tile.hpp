// How a grid is cut up for several steps at once.
//
//   +-----------------------+  A work-group takes a tile through all steps of a pass. With each step, more of the halo
//   |  halo                 |  turns into rubbish, and what lies inside it is stored. Each work-item has a patch. On a
//   |    +---+---+---+      |  GPU it keeps that in registers, and gets other cells through local memory.
//   |    |   |   |   |      |
//   |    +---+---+---+      |  A cube that fits on chip is nearly all halo. So a tile of three axes may instead hold a
//   +-----------------------+  few planes, and march through the rest, with each step some planes behind the one
//   before.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "stencil.hpp"

namespace kiln::detail {

/// So many columns of a GPU's patch move as a vector. It has fewer only if its cells have too many fields.
inline constexpr int patch_columns = 4;

/// The lanes of a CPU's vectors.
inline int block_lanes(const Target& target) { return std::clamp(target.vector_bytes / 4, 4, 16); }

struct TimeTile {
  Point patch, items;  // the cells of a work-item, and the work-items of a work-group
  Point halo{};        // on each side
  int steps = 1;       // the most of a pass
  int64_t march = 0;   // the planes of a tile that marches, whose patch has one; else 0
  bool core = false;   // the stencil's core has code of its own, which tests no position
  double cycles = 0;   // of all passes, by the model that chose it

  int run() const { return static_cast<int>(std::min<int64_t>(patch[last_axis], patch_columns)); }
  Point shape() const {
    return Point::of([&](int axis) { return axis == 0 && march > 0 ? march : patch[axis] * items[axis]; });
  }
  Point inside() const { return shape() - halo - halo; }
  Point tiles(const Point& grid) const {
    return Point::of([&](int axis) { return (grid[axis] + inside()[axis] - 1) / inside()[axis]; });
  }
};

/// Where a cell that is counted from the start of one patch lies: in which patch from there, and where in that.
struct Neighbour {
  Point patch, cell;
};
KILN_INLINE Neighbour neighbour_at(const Point& cell, const Point& patch);

/// A term that is loaded, or read at a shift, and so is kept and not computed where it is used.
struct KeptTerm {
  int term;
  int round = 0;            // it follows from terms of earlier rounds alone. Those of one round share a barrier
  int64_t lag = 0;          // in a march: the planes by which it trails the loads
  int64_t ages = 1;         // and the planes of it that are kept. Cells are numbered from the youngest on
  std::vector<int> sent{};  // the numbers of the patch's cells that others read
  int received = 0;         // cells
};

/// In their order.
KILN_INLINE std::vector<KeptTerm> kept_terms(const Stencil& stencil, const Point& patch, bool core_only);

/// One step as a march. A patch posts only planes of earlier turns, so there is one round.
struct March {
  std::vector<KeptTerm> kept;
  int64_t lag = 0;  // of the next carries
};
KILN_INLINE March march_of(const Stencil& stencil, const Point& patch);

/// The carries, in lines. The first of each is computed, and each further one only takes the place of the one before,
/// as the older of two arrays does. A CPU's blocks of those change names, and are not copied.
KILN_INLINE std::vector<std::vector<int>> lines_of_carries(const Stencil& stencil);

/// The elements before and after an array in local memory, which a read at the tile's side may reach.
KILN_INLINE int64_t slack_of(const Stencil& stencil, const TimeTile& tile, const Target& target);

}  // namespace kiln::detail
