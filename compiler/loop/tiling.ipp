#pragma once

#include <algorithm>
#include <numeric>

#include "../base/convert.hpp"
#include "../base/hardware.hpp"
#include "../base/shape.hpp"
#include "tiling.hpp"

namespace kiln::detail {

namespace loop_tiling {

// Each part costs whoever reads the product a load and an addition.
inline constexpr int64_t max_parts = 16;

/// The 32-bit registers of a work-item that may hold weights. The rest of the body needs some too.
inline int64_t spare_registers(int team, const Target& target) {
  if (target.ptx == 0) return hardware::portable_spare_registers;
  constexpr int64_t round = int64_t{hardware::partitions} * hardware::warp, granule = hardware::register_granule;
  const int64_t each = hardware::unit_registers / (ceil_div(team, round) * round) / granule * granule;
  return std::min<int64_t>(each, hardware::item_registers) - 40;
}

inline LoopTile tile_of(const Weights& matrix, int team) {
  LoopTile tile{matrix, static_cast<int>(std::gcd(matrix.columns, 4)), static_cast<int>(std::gcd(matrix.depth, 4))};
  const int64_t parts = std::clamp<int64_t>(team / tile.across(), 1, max_parts);
  tile.terms = ceil_div(ceil_div(matrix.depth, parts), 4) * 4;
  tile.terms = std::min(tile.terms, matrix.depth);
  tile.parts = ceil_div(matrix.depth, tile.terms);
  return tile;
}

inline int64_t words_of_term(const LoopTile& tile) {
  return tile.width * size_of(register_dtype(tile.weights.dtype)) / 4;
}

}  // namespace loop_tiling

KILN_INLINE std::vector<LoopTile> tile_weights(std::span<const Weights> matrices, int team, int64_t local_bytes,
                                               const Target& target) {
  int64_t registers = loop_tiling::spare_registers(team, target), local_words = local_bytes / 4 / team;
  std::vector<LoopTile> tiles;
  for (const Weights& matrix : matrices) {
    LoopTile& tile = tiles.emplace_back(loop_tiling::tile_of(matrix, team));
    if (tile.across() > team) continue;
    const auto take = [&, words = loop_tiling::words_of_term(tile)](int64_t wanted, int64_t& room) {
      const int64_t terms = std::min(wanted, room / words / tile.stride * tile.stride);
      room -= terms * words;
      return terms;
    };
    tile.in_registers = take(tile.terms, registers);
    tile.in_local = take(tile.terms - tile.in_registers, local_words);
  }
  return tiles;
}

KILN_INLINE int64_t product_cycles(std::span<const LoopTile> tiles, int team) {
  int64_t cycles = 0;
  for (const LoopTile& tile : tiles) {
    const int64_t words = loop_tiling::words_of_term(tile), items = tile.across() * tile.parts;
    const int64_t turns = ceil_div(items, team) * ceil_div(std::min<int64_t>(items, team), hardware::lanes(true));
    const int64_t streamed = tile.terms - tile.in_registers - tile.in_local;
    cycles += tile.terms * std::max<int64_t>(turns * words, hardware::multiply_turn_cycles) +
              tile.in_local * words * items / hardware::local_words_a_cycle +
              streamed * std::max<int64_t>(words * items / hardware::cache_words_a_cycle, hardware::load_turn_cycles) +
              4 * tile.parts;
  }
  return cycles;
}

KILN_INLINE int team_for(std::span<const Weights> matrices, const Target& target) {
  const auto cycles = [&](int team) {
    return product_cycles(tile_weights(matrices, team, target.local_bytes * 3 / 4, target), team) + team / 16;
  };
  int best = std::min(hardware::warp, target.max_group_size);
  const int largest = std::min(hardware::group_items, target.max_group_size);
  for (int team = 2 * hardware::warp; team <= largest; team += hardware::warp) {
    if (cycles(team) < cycles(best)) best = team;
  }
  return best;
}

}  // namespace kiln::detail
