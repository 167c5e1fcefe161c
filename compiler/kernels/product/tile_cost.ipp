#pragma once

#include <algorithm>
#include <cmath>

#include "../../base/hardware.hpp"
#include "tile_cost.hpp"

namespace kiln::detail {
namespace tile_cost {

using enum TileKernel;
using Traits = Workload::Traits;

inline Traits traits_of(const ProductOperand& array, const Matrix& matrix) {
  const bool along_terms = runs_along_terms(matrix);
  const int bytes = size_of(array.stored);
  const bool narrow = !matrix.line.empty() && widest_run(array, matrix, along_terms, 16) * bytes < 16;
  return {narrow, !narrow && run_width(matrix, along_terms, 32) * bytes < 32, along_terms,
          is_dense(matrix, matrix.line), is_dense(matrix, matrix.term)};
}

/// What one turn asks.
inline TileWork turn_of(const Tiling& tiling, const Product& product, const Traits& a, const Traits& b,
                        const Target& target) {
  const Tile& tile = tiling.tile;
  constexpr TileWork without_vectors{.scale = 16};
  if (tile.kernel == dots && !(a.dense_terms && b.dense_terms)) return without_vectors;
  if (tile.kernel == sweep && !(tile.rows == 1 ? b : a).dense_lines) return without_vectors;
  const bool turned = tile.kernel == wgmma && product.dtype == f32 && !a.along_terms;
  TileWork work{.narrow_a = a.narrow || turned, .narrow_b = b.narrow};
  if (!on_tensor_cores(tile)) {
    const bool spills = tile.unit_rows * tile.unit_columns * tiling.sum_bytes > 4 * hardware::sum_registers(target);
    work.scale = work.narrow_scale = (spills ? 4 : 1) * tiling.sum_bytes / 4.0;
  } else if (in_three_products(product)) {
    work.scale = 2.5;
  } else if (is_half(product.dtype)) {
    work.narrow_scale = 3;  // two bytes are too few for cp.async
  }
  if (tile.kernel == wgmma) {  // it waits for the cache, from which each row and column takes 128 bytes
    const auto fetch = [](const Traits& operand) {
      return operand.straddling ? hardware::straddling_fetch_nanoseconds : hardware::aligned_fetch_nanoseconds;
    };
    work.fetching = tile.rows * fetch(a) + tile.columns * fetch(b);
  }
  return work;
}

/// The part of a whole turn that remains on average, since the CPU kernels skip what lies past the ends.
inline double used_share(const Tile& tile, const Geometry& g) {
  const auto used = [](int64_t size, int side, int unit) {
    return static_cast<double>(ceil_div(size, unit) * unit) / static_cast<double>(ceil_div(size, side) * side);
  };
  if (tile.kernel != panels) {
    const int unit = tile.kernel == sweep ? 32 : 1;  // a shorter loop takes as long
    return used(g.m, tile.rows, std::min(unit, tile.rows)) * used(g.n, tile.columns, std::min(unit, tile.columns));
  }
  constexpr double packing = 0.15;  // of each operand
  const double rows = used(g.m, tile.rows, tile.unit_rows), columns = used(g.n, tile.columns, 16 * tile.unit_columns);
  return ((1 - 2 * packing) * rows * columns + packing * (rows + columns)) * used(g.k, tile.depth, 1);
}

}  // namespace tile_cost

KILN_INLINE Workload::Workload(const Product& product, const Geometry& geometry, const Target& target)
    : product_(product),
      geometry_(geometry),
      target_(target),
      a_(tile_cost::traits_of(row_operand(product), geometry.a)),
      b_(tile_cost::traits_of(column_operand(product), geometry.b)) {}

KILN_INLINE TileWork Workload::of(const Tiling& tiling) const {
  const Tile& tile = tiling.tile;
  const Geometry& g = geometry_;
  TileWork work = tile_cost::turn_of(tiling, product_, a_, b_, target_);
  const int64_t groups = ceil_div(tile_count(tile, g) * tiling.parts, target_.compute_units);
  // A last wave that is not full is spread unevenly, so it costs much of a whole one.
  const int64_t whole_waves = groups <= tile.resident ? groups : ceil_div(groups, tile.resident) * tile.resident;
  work.groups = static_cast<double>(groups + whole_waves) / 2;
  work.turns = static_cast<double>(ceil_div(ceil_div(g.k, tiling.parts), tiling.depth));
  if (on_cpu(tile)) work.turns *= tile_cost::used_share(tile, g);
  if (tiling.parts == 1) return work;
  const auto partial_sums = static_cast<double>(tiling.parts * g.batches * g.m * g.n);
  work.adding = hardware::launch_cost(target_).nanoseconds +
                hardware::partial_sum_nanoseconds / target_.compute_units * partial_sums;
  return work;
}

// scripts/fit-tiles has this formula too, and refuses a survey whose predictions are not its own.
KILN_INLINE double predicted_nanoseconds(const Tile& tile, const TileWork& work) {
  const double narrow = ((work.narrow_a ? tile.narrow_a : 0) + (work.narrow_b ? tile.narrow_b : 0)) / 100.0;
  const double turns = std::max(work.scale + work.narrow_scale * narrow, work.fetching / tile.busy) * work.turns;
  return std::hypot(work.groups * (turns * tile.busy + tile.ends), turns * tile.alone + tile.start) + work.adding;
}

}  // namespace kiln::detail
