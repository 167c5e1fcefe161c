#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "../../base/format.hpp"
#include "../../base/hardware.hpp"
#include "tile_cost.hpp"

namespace kiln::detail {
namespace tile_cost {

using enum TileKernel;
using Traits = Workload::Traits;

// Multiply-adds that take a GPU some tens of microseconds.
inline constexpr double modest_work = 1 << 30;

// What the tensor cores of an H200's compute unit reach, fed by `mma`. Between two turns they rest for the time of one
// term. Each element that is staged adds to that in a long run, where the GPU's power is the limit.
inline constexpr double f64_multiply_adds_a_nanosecond = 240, f64_staging_nanoseconds = 0.034;

// What one addition of the consumers takes a compute unit for one result: on so many finishing warps of `bulk`, and
// what it adds to another kernel's time. From bf16 layers with and without a GELU, on an H200.
inline double finishing_nanoseconds(int warps) { return 0.009 + 0.0085 / warps; }
inline constexpr double consumer_nanoseconds = 0.0056;
inline constexpr double core_nanoseconds = 0.25;  // for an addition of the consumers on a CPU, in any number of lanes

inline int64_t to_power_of_four(int64_t size) {
  return int64_t{1} << ((std::bit_width(static_cast<uint64_t>(size - 1)) + 1) / 2 * 2);
}

/// Up to a power of two. Past 1,024, where whole waves of tiles begin to count, to a half of the one below.
inline int64_t to_few_digits(int64_t size) {
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  return power <= 1024 ? power : ceil_div(size, power / 4) * (power / 4);
}

inline Traits traits_of(const Matrix& matrix) {
  const bool along_terms = runs_along_terms(matrix);
  const Digits& along = along_terms ? matrix.term : matrix.line;
  return {!matrix.line.empty(), !along.empty() && along.back().stride == 1 && !has_borders(matrix), along_terms,
          is_dense(matrix, matrix.line), is_dense(matrix, matrix.term)};
}

/// An operand, as far as the cost of a turn depends on it.
struct Operand : Traits {
  Operand(const Traits& traits, int64_t run, int64_t sector_run)
      : Traits(traits), narrow(has_lines && run < 16), straddling(!narrow && sector_run < 32) {}

  bool narrow;      // it has no runs of 16 bytes
  bool straddling;  // it has, but they do not start on the cache's sectors of 32
};

/// What one turn asks.
inline TileWork turn_of(const Tiling& tiling, const Workload& product, const Operand& a, const Operand& b) {
  const Tile& tile = tiling.tile;
  constexpr TileWork without_vectors{.scale = 16};
  if (tile.kernel == dots && !(a.dense_terms && b.dense_terms)) return without_vectors;
  if (tile.kernel == sweep && !(tile.rows == 1 ? b : a).dense_lines) return without_vectors;
  // With so few columns, it is only for a single row, and reads whole sectors only along the terms.
  if (is_for_one_row(tile) && (a.has_lines || !b.along_terms)) return {.scale = 64};
  const bool turned = tile.kernel == wgmma && !a.along_terms && (product.dtype == f32 || tile.unit_rows % 64 != 0);
  TileWork work{.narrow_a = a.narrow || turned, .narrow_b = b.narrow};
  if (tile.kernel == bulk) {  // it needs no runs, but columns of tf32 may have to go through registers
    work = {.narrow_b = product.dtype == f32 && !b.along_terms};
  } else if (!on_tensor_cores(tile)) {
    const bool spills =
        tile.unit_rows * tile.unit_columns * tiling.sum_bytes > 4 * hardware::sum_registers(product.target);
    work.scale = work.narrow_scale = (spills ? 4 : 1) * tiling.sum_bytes / 4.0;
  } else if (in_three_products(product.dtype, product.spec)) {
    work.scale = 2.5;
  } else if (product.dtype == f64) {
    work.fetching = tile.rows * tile.columns * (tiling.depth + 1) / f64_multiply_adds_a_nanosecond +
                    (tile.rows + tile.columns) * tiling.depth * f64_staging_nanoseconds;
  } else if (is_half(product.dtype)) {
    work.narrow_scale = 3;  // two bytes are too few for cp.async
  }
  if (tile.kernel == wgmma ||
      tile.kernel == bulk) {  // it waits for the cache, from which each row and column takes 128 bytes
    const auto fetch = [](const Operand& operand) {
      return operand.straddling ? hardware::straddling_fetch_nanoseconds : hardware::aligned_fetch_nanoseconds;
    };
    work.fetching = tile.rows * fetch(a) + tile.columns * fetch(b);
  }
  return work;
}

/// The table's number is for NVIDIA's compute units. Another has just the local memory that one work-group may take.
inline int64_t resident_groups(const Tiling& tiling, const Target& target) {
  if (target.ptx > 0 || tiling.tile.resident == 1) return tiling.tile.resident;
  return std::clamp<int64_t>(target.local_bytes / local_bytes(tiling), 1, tiling.tile.resident);
}

/// The part of a whole turn that remains on average, since the CPU kernels skip what lies past the ends.
inline double used_share(const Tile& tile, const Workload::Numbers& g) {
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

KILN_INLINE Size bulk_run_of(const Product& product, const Geometry& geometry, bool of_rows) {
  constexpr size_t most_batch_digits = 3;  // a tensor map has five axes
  const Matrix& matrix = of_rows ? geometry.a : geometry.b;
  const ProductOperand& array = of_rows ? row_operand(product) : column_operand(product);
  if (!suits_bulk(product) || array.stored != product.dtype) return 0;
  if (matrix.line.size() != 1 || matrix.term.size() != 1 || matrix.batch.size() > most_batch_digits) return 0;
  const bool along_terms = runs_along_terms(matrix);
  const Digit &along = along_terms ? matrix.term[0] : matrix.line[0],
              &across = along_terms ? matrix.line[0] : matrix.term[0];
  if (along.stride != 1 || across.stride <= 0 || (of_rows && !along_terms && product.dtype == f32)) return 0;
  if (greater(greater(along.size, across.size), geometry.batches) > INT32_MAX / 2) return 0;
  Size run = gcd_of(gcd_of(array.alignment, 16), across.stride * size_of(array.stored));
  for (const Digit& digit : matrix.batch) {
    if (digit.stride < 0) return 0;
    run = gcd_of(run, digit.stride * size_of(array.stored));
  }
  return run;
}

KILN_INLINE Workload::Workload(const Product& product, const Geometry& geometry, const Target& target)
    : spec(product.spec),
      dtype(product.dtype),
      target(target),
      consumer_cost_(product.consumer_cost),
      rounded_(product.rounded),
      a_(tile_cost::traits_of(geometry.a)),
      b_(tile_cost::traits_of(geometry.b)),
      sizes_{geometry.batches, geometry.m, geometry.n, geometry.k} {
  const auto set_runs = [&](size_t at, const ProductOperand& array, const Matrix& matrix, bool along_terms) {
    sizes_[at] = longest_run(array, matrix, along_terms, 16) * size_of(array.stored);
    sizes_[at + 1] = longest_run(matrix, along_terms, 32) * size_of(array.stored);
  };
  set_runs(4, row_operand(product), geometry.a, a_.along_terms);
  set_runs(6, column_operand(product), geometry.b, b_.along_terms);
  if (target.bulk_copies)
    sizes_[8] = lesser(bulk_run_of(product, geometry, true), bulk_run_of(product, geometry, false));
}

KILN_INLINE Workload::Numbers Workload::numbers() const {
  std::array<int64_t, 9> now{};
  std::ranges::transform(sizes_, now.begin(), hint);
  return Numbers::from(now);
}

KILN_INLINE std::string Workload::name() const {
  std::string name =
      formatted("{} {} {} {} {} ", dtype, static_cast<int>(spec.precision), spec.tiles, consumer_cost_, rounded_);
  for (const Traits& traits : {a_, b_}) name.append(reinterpret_cast<const char*>(&traits), sizeof traits);
  return name;
}

KILN_INLINE Workload::Numbers Workload::judged(const Numbers& numbers) const {
  const auto rounded = [&](int64_t (*up)(int64_t)) {
    Numbers coarse = numbers;
    for (int64_t* size : {&coarse.batches, &coarse.m, &coarse.n, &coarse.k}) *size = up(*size);
    return coarse;
  };
  const auto work = [](const Numbers& of) {
    return static_cast<double>(of.batches) * static_cast<double>(of.m) * static_cast<double>(of.n) *
           static_cast<double>(of.k);
  };
  if (Numbers coarse = rounded(tile_cost::to_power_of_four); work(coarse) <= 4 * slight_work) {
    coarse.a_run = coarse.a_sector_run = a_.adjacent ? 32 : 0;
    coarse.b_run = coarse.b_sector_run = b_.adjacent ? 32 : 0;
    return coarse;
  }
  const Numbers coarse = rounded(tile_cost::to_few_digits);
  return work(coarse) <= tile_cost::modest_work ? coarse : numbers;
}

KILN_INLINE TileWork Workload::of(const Tiling& tiling, const Numbers& g) const {
  const Tile& tile = tiling.tile;
  TileWork work = tile_cost::turn_of(tiling, *this, {a_, g.a_run, g.a_sector_run}, {b_, g.b_run, g.b_sector_run});
  if (tile.kernel == TileKernel::bulk && (2 * g.m <= tile.rows || 2 * g.n <= tile.columns))
    work.scale = 1.5;  // zeros come slowly
  const int64_t groups = ceil_div(g.tiles(tile) * tiling.parts, target.compute_units);
  const int64_t resident = tile_cost::resident_groups(tiling, target);
  // A last wave that is not full is spread unevenly, so it costs much of a whole one.
  const int64_t whole_waves = groups <= resident ? groups : ceil_div(groups, resident) * resident;
  work.groups = static_cast<double>(groups + whole_waves) / 2;
  work.turns = static_cast<double>(ceil_div(ceil_div(g.k, tiling.parts), tiling.depth));
  if (on_cpu(tile)) work.turns *= tile_cost::used_share(tile, g);
  if (tiling.parts == 1) return work;
  const auto partial_sums = static_cast<double>(tiling.parts * g.batches * g.m * g.n);
  work.adding = hardware::launch_cost(target).nanoseconds +
                hardware::partial_sum_nanoseconds / target.compute_units * partial_sums;
  return work;
}

KILN_INLINE double Workload::consuming(const Tiling& tiling, const Numbers& g, const TileWork& work) const {
  constexpr int spilling = 4, single_stores = 34, spilled_bytes = 64 << 10;
  const Tile& tile = tiling.tile;
  if (on_cpu(tile)) {  // only panels give them vectors
    const int64_t lanes = tile.kernel == TileKernel::panels ? std::min<int64_t>(g.n, target.vector_bytes / 4) : 1;
    const auto vectors = static_cast<double>(g.batches * g.m * ceil_div(g.n, lanes));
    return vectors / target.compute_units * std::max(consumer_cost_ - plain_store, 0) * tile_cost::core_nanoseconds;
  }
  if (g.bulk_run < 16) return 0;  // they add about the same to all the other kernels
  const int cost = std::max(consumer_cost_ - plain_store, 0) + (g.n % 4 == 0 ? 0 : single_stores);
  if (tile.kernel != TileKernel::bulk) {
    const auto results = static_cast<double>(tiling.parts * g.batches * g.m * g.n);
    return results / target.compute_units * cost * tile_cost::consumer_nanoseconds;
  }
  // The finishers work beside the next tile's multiplications, but for a first pass if there are two.
  const int results = tile.rows * tile.columns;
  const int finishers = tiling.threads / hardware::warp - 4 * (tile.columns / tile.unit_columns) - 1;
  const double an_addition = results * tile_cost::finishing_nanoseconds(finishers);
  const double beside = results * (rounded_ ? 2 : 4) <= spilled_bytes ? 1 : 0.5;
  const double late = beside * an_addition * (cost + plain_store + spilling) - (work.turns * tile.busy + tile.ends);
  return (work.groups - 1) * (std::max(late, 0.0) + (1 - beside) * an_addition * cost) + an_addition * cost;
}

// scripts/fit-tiles has this formula too, and refuses a survey whose predictions are not its own.
KILN_INLINE double predicted_nanoseconds(const Tile& tile, const TileWork& work) {
  const double narrow = ((work.narrow_a ? tile.narrow_a : 0) + (work.narrow_b ? tile.narrow_b : 0)) / 100.0;
  const double turns = std::max(work.scale + work.narrow_scale * narrow, work.fetching / tile.busy) * work.turns;
  return std::hypot(work.groups * (turns * tile.busy + tile.ends), turns * tile.alone + tile.start) + work.adding;
}

}  // namespace kiln::detail
