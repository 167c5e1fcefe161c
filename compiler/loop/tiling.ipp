#pragma once

#include <algorithm>
#include <numeric>

#include "../base/convert.hpp"
#include "../base/shape.hpp"
#include "tiling.hpp"

namespace kiln::detail {

namespace loop_tiling {

// Each part costs whoever reads the product a load and an addition.
inline constexpr int64_t max_parts = 16;

/// The 32-bit registers of a work-item that may hold weights. The rest of the body needs some too.
inline int64_t spare_registers(int team, const Target& target) {
  return target.ptx > 0 ? std::min(65536 / ceil_div(team, 128) / 128 / 8 * 8, int64_t{255}) - 40 : 32;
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

// In a cycle a compute unit does 128 multiply-adds, and reads 32 words of local memory or 12 of the cache.
KILN_INLINE int64_t product_cycles(std::span<const LoopTile> tiles, int team) {
  int64_t cycles = 0;
  for (const LoopTile& tile : tiles) {
    const int64_t words = loop_tiling::words_of_term(tile), items = tile.across() * tile.parts;
    const int64_t turns = ceil_div(items, team) * ceil_div(std::min<int64_t>(items, team), 128);
    const int64_t streamed = tile.terms - tile.in_registers - tile.in_local;
    cycles += tile.terms * std::max<int64_t>(turns * words, 6) + tile.in_local * words * items / 32 +
              streamed * std::max<int64_t>(words * items / 12, 40) + 4 * tile.parts;
  }
  return cycles;
}

KILN_INLINE int team_for(std::span<const Weights> matrices, const Target& target) {
  const auto cycles = [&](int team) {
    return product_cycles(tile_weights(matrices, team, target.local_bytes * 3 / 4, target), team) + team / 16;
  };
  int best = std::min(32, target.max_group_size);
  for (int team = 64; team <= std::min(1024, target.max_group_size); team += 32) {
    if (cycles(team) < cycles(best)) best = team;
  }
  return best;
}

}  // namespace kiln::detail
