// The ways to cut a product into work-groups, and the choice among them.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "geometry.hpp"

namespace kiln::detail {

/// The kernel that a tile is for; each has a file in this folder.
enum class TileKernel : uint8_t { direct, staged, mma, wgmma, panels };

struct Tile {
  TileKernel kernel;
  int rows, columns;            // of the results of a work-group
  int depth;                    // terms a step. The tensor cores' kernels count 32-bit words: two terms of f16
  int unit_rows, unit_columns;  // the results that one work-item holds; on tensor cores, one warp or warp group
  int slices;                   // the terms of a step are shared among so many units, whose sums are added at the end
  int stages;                   // steps that local memory holds at once
  int busy, alone, ends;        // nanoseconds: a step on a full compute unit, a step on an idle one, all but the steps
};

KILN_INLINE std::span<const Tile> tile_table();

/// Such as mma_128x64x32.
KILN_INLINE std::string name_of(const Tile& tile);

inline int64_t tile_count(const Tile& tile, const Geometry& g) {
  return g.batches * ceil_div(g.m, tile.rows) * ceil_div(g.n, tile.columns);
}

/// A tile applied to a product.
struct Tiling {
  Tile tile;
  int64_t parts = 1;
  int depth = 1;          // in terms
  int threads = 1;        // in a work-group
  int element_bytes = 4;  // of an operand on the chip
  int sum_bytes = 4;      // of an accumulator
};

/// The quickest of the tiles that the target and `product.spec.tiles` allow. With `parts` 0, that is chosen too.
KILN_INLINE Tiling choose_tiling(const Product& product, const Geometry& geometry, const Target& target, int64_t parts);

}  // namespace kiln::detail
