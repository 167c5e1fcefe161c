// How long a tile takes for a product: what the product asks of it, priced by its row of the table.
#pragma once

#include "tiles.hpp"

namespace kiln::detail {

/// All that the time depends on, but for the tile's own costs. `kiln tune --survey` writes it beside each measured
/// time, and scripts/fit-tiles finds the costs from those.
struct TileWork {
  double groups = 1;  // that a compute unit runs
  double turns = 1;   // of each one's loop

  // A turn takes `scale` times as long as the table says, plus `narrow_scale` times its percentages for those operands
  // that are narrow; but no less than the nanoseconds of its `fetching`.
  double scale = 1, narrow_scale = 1;
  bool narrow_a = false, narrow_b = false;
  double fetching = 0;

  double adding = 0;  // the nanoseconds of a second kernel, which adds the parts
};

/// A product on a device, as work for any tile. It refers to its arguments.
class Workload {
 public:
  /// How an operand lies, as far as the cost of a turn depends on it.
  struct Traits {
    bool narrow;      // it has no runs of 16 bytes
    bool straddling;  // it has, but they do not start on the cache's sectors of 32
    bool along_terms, dense_lines, dense_terms;
  };

  KILN_INLINE Workload(const Product& product, const Geometry& geometry, const Target& target);

  KILN_INLINE TileWork of(const Tiling& tiling) const;

 private:
  const Product& product_;
  const Geometry& geometry_;
  const Target& target_;
  Traits a_, b_;
};

KILN_INLINE double predicted_nanoseconds(const Tile& tile, const TileWork& work);

/// A split costs memory, and keeps the consumers out of the store, so it has to gain more than a little.
inline constexpr double split_handicap = 1.05;

}  // namespace kiln::detail
