// How long a tile takes for a product: what the product asks of it, priced by its row of the table.
#pragma once

#include <array>
#include <span>
#include <string>

#include "../../base/hardware.hpp"
#include "tiles.hpp"

namespace kiln::detail {

/// A few dot products at a time. Its costs hold only for one row, by columns that lie along their terms.
inline bool is_for_one_row(const Tile& tile) {
  return tile.kernel == TileKernel::direct && tile.rows == 1 && tile.columns > 1 && tile.columns < hardware::warp;
}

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
    int64_t bulk_run;                                  // the lesser of the operands' bulk_run_of()

    static Numbers from(std::span<const int64_t> n) { return {n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7], n[8]}; }
    int64_t tiles(const Tile& tile) const { return batches * ceil_div(m, tile.rows) * ceil_div(n, tile.columns); }
  };

  /// How an operand lies, whatever its sizes.
  struct Traits {
    bool has_lines, adjacent;  // the second: along the axis that it is read by
    bool along_terms, dense_lines, dense_terms;
  };

  KILN_INLINE Workload(const Product& product, const Geometry& geometry, const Target& target);

  /// The formulas of the Numbers, in order, and what they are now.
  const std::array<Size, 9>& sizes() const { return sizes_; }
  KILN_INLINE Numbers numbers() const;

  /// Equal for workloads that differ only in their Numbers.
  KILN_INLINE std::string name() const;

  /// The Numbers by which a tile is chosen. The less the work, the less a tile matters, and the more sizes count as
  /// one.
  KILN_INLINE Numbers judged(const Numbers& numbers) const;

  KILN_INLINE TileWork of(const Tiling& tiling, const Numbers& numbers) const;

  /// The nanoseconds that the consumers add to `work`, beyond a plain store.
  KILN_INLINE double consuming(const Tiling& tiling, const Numbers& numbers, const TileWork& work) const;

  ProductSpec spec;
  DType dtype;
  Target target;

 private:
  int consumer_cost_;
  bool rounded_;
  Traits a_, b_;
  std::array<Size, 9> sizes_;
};

/// Whether the kernel `bulk` takes such a product, if its operands lie well.
inline bool suits_bulk(const Product& product) {
  const bool tf32 = product.dtype == f32 && product.spec.precision == Precision::tf32;
  return product.spec.form == ProductSpec::Form::matmul && (is_half(product.dtype) || tf32);
}

/// What the rows of an operand start at multiples of, in bytes up to 16. Bulk copies need 16. It is 0 if the operand
/// is not a batch of plain matrices of the product's dtype that `bulk` can read.
KILN_INLINE Size bulk_run_of(const Product& product, const Geometry& geometry, bool of_rows);

KILN_INLINE double predicted_nanoseconds(const Tile& tile, const TileWork& work);

/// A split costs memory, and keeps the consumers out of the store, so it has to gain more than a little.
inline constexpr double split_handicap = 1.05;

}  // namespace kiln::detail
