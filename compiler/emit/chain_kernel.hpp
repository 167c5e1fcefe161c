// The kernel of a chain, around a hand-written unit, and the small one that surveys its masks beforehand.
#pragma once

#include <cstdint>
#include <vector>

#include "../chain/chain.hpp"
#include "writer.hpp"

namespace kiln::detail {

/// A chain whose accesses name values of the graph.
struct BoundChain : Chain {
  bool wide = false;  // its positions need 64 bits
  int states = -1;    // with a survey, the value that has a TileState for each mask, row of tiles, and tile in that

  Size masks() const { return survey->period / survey->repeats; }
  Size row_tiles() const { return ceil_div(extent.rows, tile.rows); }
  Size column_tiles() const { return ceil_div(extent.columns, tile.columns); }
};

/// Bits of a byte.
enum TileState : uint8_t { tile_is_live = 1, tile_is_masked = 2 };

/// The survey's table becomes a value of the graph.
KILN_INLINE std::vector<Launch> chain_launches(Graph& graph, int chain, const std::vector<int>& results,
                                               const Target& target);

KILN_INLINE Launch survey_launch(const Graph& graph, const BoundChain& chain, const Target& target);

}  // namespace kiln::detail
