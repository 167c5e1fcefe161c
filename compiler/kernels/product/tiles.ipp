#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "../../graph/error.hpp"
#include "tiles.hpp"

namespace kiln::detail {
namespace tiles {

using enum TileKernel;

// clang-format off
inline constexpr auto table = std::to_array<Tile>({
    //       rows columns depth   unit  slices stages  busy alone  ends
    {direct,    8,    8,  256,   4,   4,  64,  0,       250,  600, 1000},
    {direct,   16,   16,   64,   4,   4,  16,  0,       200,  500, 1000},
    {direct,    8,    8,   64,   4,   4,  16,  0,       100,  500, 1000},
    {direct,    4,    1,  256,   4,   1,  64,  0,       100,  500, 1000},
    {direct,    1,   64,   64,   1,   4,  16,  0,       200,  500, 1000},
    {staged,   32,   32,   16,   4,   4,   1,  2,       170,  400, 1500},
    {staged,   64,   64,   16,   4,   4,   1,  2,       520,  700, 2000},
    {staged,  128,  128,    8,   8,   8,   1,  2,       800,  900, 4000},
    {panels,   16,   32,   32,   8,   2,   1,  0,       600,  600,  300},
    {panels,   64,   64,   64,   8,   2,   1,  0,      5000, 5000, 1500},
    {panels,  128,  128,  128,   8,   2,   1,  0,     32000,32000, 6000},
    {panels,  256,  256,  128,   8,   2,   1,  0,    115000,115000,24000},
});
// clang-format on

inline bool on_tensor_cores(const Tile& tile) { return tile.kernel == mma || tile.kernel == wgmma; }

inline ProductFamily family_of(const Tile& tile) {
  if (tile.kernel == panels) return ProductFamily::cpu;
  return on_tensor_cores(tile) ? ProductFamily::tensor_cores : ProductFamily::portable;
}

inline Tiling apply(const Tile& tile, DType dtype) {
  Tiling tiling{.tile = tile, .depth = tile.depth};
  tiling.element_bytes = tiling.sum_bytes = std::max(size_of(dtype), 4);
  if (tile.kernel == panels) return tiling;
  tiling.threads = tile.rows / tile.unit_rows * (tile.columns / tile.unit_columns) * tile.slices;
  if (on_tensor_cores(tile)) {
    tiling.threads *= tile.kernel == mma ? 32 : 128;
    tiling.element_bytes = size_of(dtype);
    tiling.depth = tile.depth * 4 / size_of(dtype);
  }
  return tiling;
}

/// At most what the kernel declares, whichever way the operands lie.
inline int64_t local_bytes(const Tiling& tiling) {
  const Tile& tile = tiling.tile;
  const int64_t lines = tile.rows + tile.columns, bytes = tiling.element_bytes, depth = tiling.depth;
  switch (tile.kernel) {
    case direct: return int64_t{tile.slices} * (tile.columns + 4) * bytes;
    case staged: return tile.stages * depth * (lines + 8) * bytes;
    case mma: return tile.stages * std::max(lines * (depth * bytes + 16), depth * (lines + 16) * bytes);
    case wgmma: return tile.stages * depth * lines * bytes + 1024;
    case panels: break;
  }
  return (lines * depth + int64_t{tile.rows} * tile.columns) * bytes;
}

inline bool can_run(const Tiling& tiling, const Product& product, const Target& target) {
  const Tile& tile = tiling.tile;
  if (tiling.threads > target.max_group_size || local_bytes(tiling) > target.local_bytes) return false;
  if ((on_tensor_cores(tile) || tile.stages > 2) && target.ptx < 80) return false;                  // for cp.async
  if (!on_tensor_cores(tile)) return tile.unit_rows * tile.unit_columns * tiling.sum_bytes <= 512;  // of registers
  if (tile.kernel == wgmma && !target.wgmma) return false;
  if (is_half(product.dtype)) return tile.kernel == mma || tile.unit_rows % 64 == 0;
  return product.dtype == f32 && product.spec.precision == Precision::tf32;
}

inline double nanoseconds(const Tiling& tiling, const Geometry& g, const Target& target) {
  const Tile& tile = tiling.tile;
  const auto turns = static_cast<double>(ceil_div(tile_count(tile, g) * tiling.parts, target.compute_units));
  const auto steps = static_cast<double>(ceil_div(ceil_div(g.k, tiling.parts), tiling.depth));
  const double time = (steps + 1.0 * tile.ends / tile.alone) * std::max<double>(tile.alone, turns * tile.busy);
  if (tiling.parts == 1) return time;
  constexpr double second_launch = 5000, per_partial_sum = 0.004;
  return time + second_launch + per_partial_sum * static_cast<double>(tiling.parts * g.batches * g.m * g.n);
}

/// The numbers of parts worth trying: one, and those that just fill the device a few times over.
inline std::vector<int64_t> part_counts(const Tile& tile, const Geometry& g, const Target& target) {
  constexpr int64_t deep = 1024, shortest_part = 128;
  std::vector<int64_t> counts{1};
  if (g.k <= deep) return counts;
  for (const int turns : {1, 2, 3, 4, 6, 8}) {
    const int64_t parts = std::min(int64_t{turns} * target.compute_units / tile_count(tile, g), g.k / shortest_part);
    if (parts > counts.back()) counts.push_back(parts);
  }
  return counts;
}

template <class Filter>
std::optional<Tiling> quickest(const Product& product, const Geometry& g, const Target& target, int64_t parts,
                               Filter wanted) {
  std::optional<Tiling> best;
  double least = std::numeric_limits<double>::infinity();
  for (const Tile& tile : table) {
    Tiling tiling = apply(tile, product.dtype);
    if (!wanted(tile) || !can_run(tiling, product, target)) continue;
    for (const int64_t count : parts > 0 ? std::vector{parts} : part_counts(tile, g, target)) {
      tiling.parts = count;
      if (const double time = nanoseconds(tiling, g, target); time < least) {
        least = time;
        best = tiling;
      }
    }
  }
  return best;
}

}  // namespace tiles

KILN_INLINE std::span<const Tile> tile_table() { return tiles::table; }

KILN_INLINE std::string name_of(const Tile& tile) {
  constexpr std::array kernels{"direct", "staged", "mma", "wgmma", "panels"};
  return fmt::format("{}_{}x{}x{}", kernels[static_cast<size_t>(tile.kernel)], tile.rows, tile.columns, tile.depth);
}

KILN_INLINE Tiling choose_tiling(const Product& product, const Geometry& geometry, const Target& target,
                                 int64_t parts) {
  const int forced = product.spec.tiles;
  const auto asked_for = [&](const Tile& tile) {
    return forced == first_forced_tile + (&tile - tiles::table.data()) ||
           forced == static_cast<int>(tiles::family_of(tile));
  };
  const auto native = [&](const Tile& tile) { return target.gpu != (tile.kernel == TileKernel::panels); };
  if (const auto tiling = tiles::quickest(product, geometry, target, parts, asked_for)) return *tiling;
  if (const auto tiling = tiles::quickest(product, geometry, target, parts, native)) return *tiling;
  throw DeviceError(fmt::format("matmul: no tile fits work-groups of {} with {} bytes of local memory.",
                                target.max_group_size, target.local_bytes));
}

}  // namespace kiln::detail
