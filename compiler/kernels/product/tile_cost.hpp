// How long a tile takes for a product: what the product asks of it, priced by its row of the table.
#pragma once

#include <array>
#include <span>
#include <string>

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

/// A product on a device, as work for any tile.
class Workload {
 public:
  /// All of it that may differ within a family of sizes.
  struct Numbers {
    int64_t batches, m, n, k;
    int64_t a_run, a_sector_run, b_run, b_sector_run;  // in bytes: within the operand's alignment, and regardless

    static Numbers from(std::span<const int64_t> n) { return {n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7]}; }
    int64_t tiles(const Tile& tile) const { return batches * ceil_div(m, tile.rows) * ceil_div(n, tile.columns); }
  };

  /// How an operand lies, whatever its sizes.
  struct Traits {
    bool has_lines, adjacent;  // the second: along the axis that it is read by
    bool along_terms, dense_lines, dense_terms;
  };

  KILN_INLINE Workload(const Product& product, const Geometry& geometry, const Target& target);

  /// The formulas of the Numbers, in order, and what they are now.
  const std::array<Size, 8>& sizes() const { return sizes_; }
  KILN_INLINE Numbers numbers() const;

  /// Equal for workloads that differ only in their Numbers.
  KILN_INLINE std::string name() const;

  /// The Numbers by which a tile is chosen. The less the work, the less a tile matters, and the more sizes count as
  /// one.
  KILN_INLINE Numbers judged(const Numbers& numbers) const;

  KILN_INLINE TileWork of(const Tiling& tiling, const Numbers& numbers) const;

  ProductSpec spec;
  DType dtype;
  Target target;

 private:
  Traits a_, b_;
  std::array<Size, 8> sizes_;
};

KILN_INLINE double predicted_nanoseconds(const Tile& tile, const TileWork& work);

/// A split costs memory, and keeps the consumers out of the store, so it has to gain more than a little.
inline constexpr double split_handicap = 1.05;

}  // namespace kiln::detail
