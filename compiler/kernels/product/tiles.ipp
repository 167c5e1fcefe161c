#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <vector>

#include "../../base/error.hpp"
#include "../../base/format.hpp"
#include "../../base/hardware.hpp"
#include "../../base/size_tape.hpp"
#include "tile_cost.hpp"
#include "tiles.hpp"

namespace kiln::detail {
namespace tiles {

using enum TileKernel;

// The costs of the GPU kernels were fitted to an NVIDIA H200's times over some 150 shapes, or to fewer for those that
// docs/products.md names. The others' are a core's with 512-bit vectors. Only their ratios matter; `kiln tune` corrects
// the choice for another device. scripts/fit-tiles makes such rows from the times of `kiln tune --survey`.
// clang-format off
inline constexpr auto table = std::to_array<Tile>({
    //        rows  cols  depth      unit slices stages resident busy  ends   alone  start   narrow
    {direct,    4,    4,     8,    1,   1,    2,   0,     1,     53,     0,     44,  2710,   58,   0},
    {direct,    1,    1,  1024,    1,   1,  256,   0,     1,     95,   265,     35,  5730,    5,   0},
    {direct,    4,    1,   256,    4,   1,   64,   0,     1,     46,   181,    167,  2620,   45,   0},
    {direct,    1,    8,   256,    1,   2,   32,   0,     1,    100,   100,    240,  2700,    0, 300},
    {direct,    1,   32,   256,    1,   4,   32,   0,     1,    949,     0,   1740,  1550,    3,   0},
    {direct,    8,    8,   256,    4,   4,   64,   0,     1,    365,   392,    230,  3030,    0,  23},
    {direct,    8,   32,   128,    8,   4,   32,   0,     1,    641,   819,    635,  2740,    0,   1},
    {staged,   16,   16,    64,    4,   4,    8,   2,     1,    298,   220,    528,  2370,    7,   0},
    {staged,   32,   32,    32,    4,   4,    2,   2,     1,    374,   220,    448,  2260,    0,  12},
    {staged,   32,   64,    16,    4,   4,    1,   2,     1,    298,   218,    423,  2530,    5,   0},
    {staged,   64,   64,    16,    8,   4,    1,   2,     1,    472,   365,    687,  2540,    1,   0},
    {staged,   64,  128,    16,    8,   8,    1,   2,     3,    717,  1110,    731,  2920,    1,  10},
    {staged,   24,  256,    16,   12,   4,    1,   2,     3,    720,  1000,    620,  2300,    1,  10},
    {staged,   48,  256,     8,   12,   8,    1,   2,     2,    603,  1920,    464,  2190,    1,   6},
    {staged,   64,  256,     8,   16,   8,    1,   2,     2,    774,  2900,    530,  2490,    0,   0},
    {staged,   96,  128,     8,   12,   8,    1,   2,     2,    589,  1470,    363,  3200,    0,   6},
    {staged,  128,  128,     8,   16,   8,    1,   2,     2,    743,  3360,    403,  1570,    2,   0},
    {staged,  128,  256,    32,   16,   8,    1,   3,     1,   5600,  9000,      0,  3000,    5,  17},
    {mma,      16,   16,    64,   16,  16,    4,   4,     1,    310,    67,      9,  2980,    5,   0},
    {mma,      16,   32,    64,   16,  32,    4,   4,     1,    523,     0,     69,  2730,    4,   0},
    {mma,      16,  128,    16,   16,  32,    1,   3,     1,    170,   400,    200,  2900,    0,  80},
    {mma,      32,   32,    32,   16,  32,    2,   4,     1,    257,   131,     68,  2900,    0,  20},
    {mma,      32,   32,    64,   32,  32,    4,   3,     1,    571,     0,      0,  3250,    0,  11},
    {mma,      64,   64,    32,   32,  32,    1,   3,     1,    285,   879,    311,  2670,   25,  36},
    {mma,      64,  128,    16,   32,  64,    1,   3,     3,    236,   924,    297,  2970,   18,  39},
    {mma,     128,  128,    16,   64,  64,    1,   4,     2,    386,  2030,    380,  3180,   18,  31},
    {mma,     128,  128,    32,   32,  64,    1,   4,     1,    900,  4000,    100,  3500,   18,  31},
    {wgmma,    32,   64,    32,   32,  64,    1,   6,     3,    140,   650,    176,  2900,   60,  60},
    {wgmma,    32,  128,    32,   32,  64,    1,   3,     3,    273,   828,    278,  2970,   28,  39},
    {wgmma,    64,   64,    32,   64,  64,    1,   4,     3,    220,   709,    262,  2580,   50,  20},
    {wgmma,    64,  128,    32,   64, 128,    1,   3,     3,    399,  1090,    522,  3260,   22,   0},
    {wgmma,    48,  256,    32,   48, 128,    1,   3,     2,    717,  1660,    551,  3270,   18,   0},
    {wgmma,    96,  128,    32,   96,  64,    1,   3,     2,    380,  1840,    329,  3100,   55,  40},
    {wgmma,   128,   64,    32,  128,  64,    1,   4,     2,    260,  1000,    220,  3100,  100,  21},
    {wgmma,   128,  128,    32,  128, 128,    1,   3,     2,    390,  1900,    345,  3850,   61,  38},
    {wgmma,   256,  128,    32,  256,  64,    1,   4,     1,    720,  5400,     46,  1660,   98,  54},
    {bulk,    128,  128,    32,  128, 128,    1,   5,     1,    340,  1300,      0, 13000,    0,  18},
    {bulk,    192,  128,    32,  192,  64,    1,   4,     1,    490,  1600,      0, 14000,    0,   2},
    {bulk,    256,  128,    32,  256,  64,    1,   3,     1,    655,  2300,      0, 14000,    0,   1},
    {dots,     16,    1,    32,    1,   1,    1,   0,     1,     60,   150,      0,     0,    0,   0},
    {dots,      1,   16,    32,    1,   1,    1,   0,     1,     60,   150,      0,     0,    0,   0},
    {sweep,  2048,    1,     1,    1,   1,    1,   0,     1,    240,  1000,      0,     0,    0,   0},
    {sweep,     1, 2048,     1,    1,   1,    1,   0,     1,    240,  1000,      0,     0,    0,   0},
    {panels,   32,   32,    32,    8,   2,    1,   0,     1,    900,   500,      0,     0,    0,   0},
    {panels,   64,   64,    64,    8,   2,    1,   0,     1,   4900,  1100,      0,     0,    0,   0},
    {panels,  128,  128,   128,    8,   2,    1,   0,     1,  31800,  3600,      0,     0,    0,   0},
    {panels,  256,  256,   128,    8,   2,    1,   0,     1, 113900, 13400,      0,     0,    0,   0},
});
// clang-format on

// So much slower than the quickest, a tile is still not worth another plan.
inline constexpr double most_regret = 1.15;

// What a compute unit takes to copy a byte into aligned rows. That costs memory too, so it has to gain more than a
// little.
inline constexpr double copied_byte_nanoseconds = 0.1, copy_handicap = 1.1;

inline ProductFamily family_of(const Tile& tile) {
  if (on_cpu(tile)) return ProductFamily::cpu;
  return on_tensor_cores(tile) ? ProductFamily::tensor_cores : ProductFamily::portable;
}

inline bool is_native(const Tile& tile, const Target& target) { return target.gpu != on_cpu(tile); }

/// As many warp groups as can be. Each starts with the registers of one instruction, whether it multiplies or not.
inline int bulk_threads(const Tile& tile) {
  constexpr int warp_group = 4 * hardware::warp;
  return hardware::unit_registers / (tile.rows / 2 + bulk_spare_registers) / warp_group * warp_group;
}

inline Tiling apply(const Tile& tile, DType dtype, const Target& target) {
  Tiling tiling{.tile = tile, .depth = tile.depth};
  tiling.element_bytes = tiling.sum_bytes = std::max(size_of(dtype), 4);
  if (on_cpu(tile)) return tiling;
  tiling.threads = tile.rows / tile.unit_rows * (tile.columns / tile.unit_columns) * tile.slices;
  if (on_tensor_cores(tile)) {
    tiling.threads *= tile.kernel == mma ? hardware::warp : 4 * hardware::warp;
    tiling.element_bytes = size_of(dtype);
    tiling.depth = tile.depth * 4 / size_of(dtype);
    if (tile.kernel == bulk) tiling.threads = bulk_threads(tile);
    if (target.ptx < 80) tiling.tile.stages = 2;  // without cp.async, one fetch at a time is under way
  }
  return tiling;
}

/// Whether a warp's sums are more than its registers hold.
inline bool spills(const Tiling& tiling, const Target& target) {
  const int bytes = tiling.tile.unit_rows * tiling.tile.unit_columns * tiling.sum_bytes;
  return bytes > 4 * hardware::sum_registers(target) * hardware::warp;
}

inline bool can_run(const Tiling& tiling, DType dtype, const ProductSpec& spec, const Target& target) {
  const Tile& tile = tiling.tile;
  if (tiling.threads > target.max_group_size || local_bytes(tiling) > target.local_bytes) return false;
  if (tile.kernel == staged && tile.stages > 2)  // so many take cp.async
    return target.ptx >= 80 && dtype == f32 && spec.form == ProductSpec::Form::matmul;
  if (!on_tensor_cores(tile)) return true;
  if (tile.kernel == mma ? !target.has_mma() : tile.kernel == wgmma ? !target.wgmma : !target.bulk_copies) return false;
  // Other cards of these generations take the instruction too, but have few units for f64 of any kind.
  if (dtype == f64) return tile.kernel == mma && (target.ptx == 80 || target.ptx == 90) && !spills(tiling, target);
  // A fetch through registers leaves room for 64 sums, and no more.
  if (target.ptx < 80) return dtype == f16 && tile.unit_rows * tile.unit_columns <= 64 * hardware::warp;
  // Wider units of few rows are for tf32, whose columns can go through registers.
  if (is_half(dtype)) return tile.kernel == mma || tile.unit_rows % 64 == 0 || tile.unit_columns == 64;
  if (in_three_products(dtype, spec))
    return tile.kernel == mma && (tile.depth == 16 || tile.unit_columns <= 32);  // or it spills
  return dtype == f32 && spec.precision == Precision::tf32;
}

inline double nanoseconds(const Tiling& tiling, const Workload& workload, const Workload::Numbers& numbers) {
  if (tiling.tile.kernel == bulk && numbers.bulk_run < 16) return std::numeric_limits<double>::infinity();
  const TileWork work = workload.of(tiling, numbers);
  return predicted_nanoseconds(tiling.tile, work) * (tiling.parts > 1 ? split_handicap : 1) +
         workload.consuming(tiling, numbers, work);
}

/// With `parts` 0, it tries one, and the numbers that just fill the device a few times over.
template <class Filter>
std::optional<Tiling> quickest_of(const Workload& workload, const Workload::Numbers& numbers, int64_t parts,
                                  Filter wanted) {
  constexpr int64_t shortest_part = 128;
  std::optional<Tiling> best;
  double least = std::numeric_limits<double>::infinity();
  for (const Tile& tile : table) {
    if (!wanted(tile)) continue;
    Tiling tiling = apply(tile, workload.dtype, workload.target);
    if (!can_run(tiling, workload.dtype, workload.spec, workload.target)) continue;
    const auto consider = [&](int64_t count) {
      tiling.parts = count;
      if (const double time = nanoseconds(tiling, workload, numbers); time < least) least = time, best = tiling;
    };
    consider(std::max<int64_t>(parts, 1));
    if (parts > 0 || numbers.k <= deepest_whole) continue;
    for (const int64_t turns : {1, 2, 4, 8, 16}) {
      const int64_t count =
          std::min(turns * workload.target.compute_units / numbers.tiles(tile), numbers.k / shortest_part);
      if (count > tiling.parts) consider(count);
    }
  }
  return best;
}

inline Tiling quickest(const Workload& workload, const Workload::Numbers& numbers, int64_t parts) {
  const Target& target = workload.target;
  const int forced = workload.spec.tiles;
  const auto asked_for = [&](const Tile& tile) {
    return forced == first_forced_tile + (&tile - table.data()) || forced == static_cast<int>(family_of(tile));
  };
  const auto native = [&](const Tile& tile) { return is_native(tile, target); };
  if (const auto tiling = quickest_of(workload, numbers, parts, asked_for)) return *tiling;
  if (const auto tiling = quickest_of(workload, numbers, parts, native)) return *tiling;
  throw DeviceError(formatted("matmul: no tile fits work-groups of {} with {} bytes of local memory.",
                              target.max_group_size, target.local_bytes));
}

/// Whether they add each result's terms in the same order. Slices and parts take their terms by turns. Under a Band,
/// where a tile starts depends on its columns.
inline bool add_alike(const Tiling& a, const Tiling& b, bool banded) {
  const bool in_one_run = a.tile.slices == 1 && a.parts == 1 && !banded;
  return a.tile.kernel == b.tile.kernel && a.tile.slices == b.tile.slices && (in_one_run || a.depth == b.depth) &&
         (!banded || a.tile.columns == b.tile.columns);
}

}  // namespace tiles

KILN_INLINE std::span<const Tile> tile_table() { return tiles::table; }

KILN_INLINE std::string name_of(const Tile& tile) {
  constexpr std::array kernels{"direct", "staged", "mma", "wgmma", "bulk", "panels", "dots", "sweep"};
  return formatted("{}_{}x{}x{}", kernels[static_cast<size_t>(tile.kernel)], tile.rows, tile.columns, tile.depth);
}

KILN_INLINE int64_t local_bytes(const Tiling& tiling) {
  using enum TileKernel;
  const Tile& tile = tiling.tile;
  const int64_t lines = tile.rows + tile.columns, bytes = tiling.element_bytes, depth = tiling.depth;
  switch (tile.kernel) {
    case direct: return int64_t{tile.slices} * (tile.columns + 4) * bytes;
    case staged: return tile.stages * depth * (lines + 8) * bytes;
    case mma:
      return tile.stages *
             std::max(lines * (depth + term_padding(tiling)), depth * (lines + 2 * line_padding(tiling))) * bytes;
    case bulk: return bulk_local_bytes;
    case wgmma: return tile.stages * depth * (lines + 8) * bytes + 1024;
    case dots:
    case sweep: return 0;
    case panels: break;
  }
  return (lines * depth + int64_t{tile.rows} * tile.columns) * bytes;
}

KILN_INLINE std::vector<uint16_t> candidate_tiles(DType dtype, Precision precision, const Target& target) {
  const ProductSpec spec{.precision = precision};
  std::vector<uint16_t> candidates;
  for (uint16_t number = first_forced_tile; const Tile& tile : tiles::table) {
    if (tiles::is_native(tile, target) && tiles::can_run(tiles::apply(tile, dtype, target), dtype, spec, target))
      candidates.push_back(number);
    ++number;
  }
  return candidates;
}

KILN_INLINE bool repays_copying(const Product& product, const Product& copied, Size bytes, const Target& target) {
  const Workload before(product, geometry_of(product), target), after(copied, geometry_of(copied), target);
  std::vector<Size> sizes{bytes};
  for (const Workload* workload : {&before, &after})
    sizes.insert(sizes.end(), workload->sizes().begin(), workload->sizes().end());
  const auto repays = [=](std::span<const int64_t> now) {
    const auto time = [](const Workload& workload, std::span<const int64_t> its) {
      const Workload::Numbers numbers = Workload::Numbers::from(its);
      return tiles::nanoseconds(tiles::quickest(workload, numbers, 0), workload, numbers);
    };
    const double copying = hardware::launch_cost(target).nanoseconds +
                           tiles::copied_byte_nanoseconds * static_cast<double>(now[0]) / target.compute_units;
    return (copying + time(after, now.subspan(1 + before.sizes().size()))) * tiles::copy_handicap <
           time(before, now.subspan(1));
  };
  std::vector<int64_t> now(sizes.size());
  std::ranges::transform(sizes, now.begin(), hint);
  const bool answer = repays(now);
  SizeTape::guard(sizes, formatted("copy {} {}", before.name(), after.name()),
                  [=](std::span<const int64_t> later) { return repays(later) == answer; });
  return answer;
}

KILN_INLINE Tiling choose_tiling(const Product& product, const Geometry& geometry, const Target& target,
                                 int64_t parts) {
  const Workload workload(product, geometry, target);
  const Tiling chosen = tiles::quickest(workload, workload.judged(workload.numbers()), parts);
  const bool banded = geometry.band.has_value();
  const auto stands = [=](std::span<const int64_t> sizes) {
    const Workload::Numbers numbers = workload.judged(Workload::Numbers::from(sizes));
    const Tiling best = tiles::quickest(workload, numbers, parts);
    if (parts == 0) return best.parts == chosen.parts;
    return tiles::add_alike(chosen, best, banded) &&
           tiles::nanoseconds(chosen, workload, numbers) <=
               tiles::most_regret * tiles::nanoseconds(best, workload, numbers);
  };
  SizeTape::guard(workload.sizes(), formatted("{} {} {}", workload.name(), parts, banded), stands);
  return chosen;
}

}  // namespace kiln::detail
