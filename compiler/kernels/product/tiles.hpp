// The ways to cut a product into work-groups, and the choice among them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "geometry.hpp"

namespace kiln::detail {

/// The kernel that a tile is for; each has a file in this folder, and the last two share thin.hpp.
enum class TileKernel : uint8_t { direct, staged, mma, wgmma, bulk, panels, dots, sweep };

struct Tile {
  TileKernel kernel;
  int rows, columns;            // of the results of a work-group
  int depth;                    // addends a turn. The tensor cores' kernels count 32-bit words: two of f16
  int unit_rows, unit_columns;  // the results that one work-item holds; on tensor cores, one warp or warp group
  int slices;                   // a turn's addends are shared among so many units, whose sums are added at the end
  int stages;                   // turns that local memory holds at once

  // What it costs, in nanoseconds of the reference device (see the table).
  int resident;            // work-groups that a compute unit runs at once
  int busy, ends;          // of a full compute unit's time: a work-group's turn, and the rest of its work
  int alone, start;        // the same for a work-group that has a compute unit to itself
  int narrow_a, narrow_b;  // percent more for a turn if that operand has no runs of 16 bytes
};

inline bool on_cpu(const Tile& tile) { return tile.kernel >= TileKernel::panels; }
inline bool on_tensor_cores(const Tile& tile) {
  return tile.kernel >= TileKernel::mma && tile.kernel <= TileKernel::bulk;
}

KILN_INLINE std::span<const Tile> tile_table();

/// The tile that a value of ProductSpec::tiles names.
inline const Tile& forced_tile(uint16_t tiles) { return tile_table()[tiles - first_forced_tile]; }

/// Such as mma_64x64x32.
KILN_INLINE std::string name_of(const Tile& tile);

inline Size tile_count(const Tile& tile, const Geometry& g) {
  return g.batches * ceil_div(g.m, tile.rows) * ceil_div(g.n, tile.columns);
}

inline bool in_three_products(DType dtype, const ProductSpec& spec) {
  return dtype == f32 && spec.precision == Precision::tf32x3;
}
inline bool in_three_products(const Product& product) { return in_three_products(product.dtype, product.spec); }

/// Sums of no more terms than this are never cut into parts.
inline constexpr int64_t deepest_whole = 1024;

/// A tile applied to a product.
struct Tiling {
  Tile tile;
  int64_t parts = 1;
  int depth = 1;          // in addends
  int threads = 1;        // in a work-group
  int element_bytes = 4;  // of an operand on the chip
  int sum_bytes = 4;      // of an accumulator
};

/// The elements by which `mma` pads a line's terms, or a term's lines, so that a fragment meets every bank once.
inline int term_padding(const Tiling& tiling) { return tiling.element_bytes == 2 ? 8 : 4; }
inline int line_padding(const Tiling& tiling) { return tiling.element_bytes == 8 ? 4 : 8; }

/// A tile of `bulk` has a compute unit to itself. What its stages leave of this is for the sums.
inline constexpr int64_t bulk_local_bytes = 224 << 10;

/// What one of its multipliers needs besides the sums, if both operands stay in local memory.
inline constexpr int bulk_spare_registers = 32;

/// At most what the kernel declares, whichever way the operands lie.
KILN_INLINE int64_t local_bytes(const Tiling& tiling);

/// The tiles that the automatic choice considers, as values of ProductSpec::tiles.
KILN_INLINE std::vector<uint16_t> candidate_tiles(DType dtype, Precision precision, const Target& target);

/// Whether the product is quicker on `copied`, which differs in how the operands lie, even after the copying of
/// `bytes`.
KILN_INLINE bool repays_copying(const Product& product, const Product& copied, Size bytes, const Target& target);

/// The quickest of the tiles that the target and `product.spec.tiles` allow. With `parts` 0, that is chosen too, and
/// is all that has a guard. Otherwise the tile stands for as long as it is nearly the quickest, and adds as that does.
KILN_INLINE Tiling choose_tiling(const Product& product, const Geometry& geometry, const Target& target, int64_t parts);

}  // namespace kiln::detail
