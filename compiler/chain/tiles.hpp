// Chooses a chain's tile, and weighs the chains of a middle against storing it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "lower.hpp"

namespace kiln::detail {

/// The terms that an operand is multiplied as having. The rest are zeros.
inline int padded_terms(int terms, const ChainTile& tile) {
  const int unit = tile.on_tensor_cores() ? 16 : 4;
  return (terms + unit - 1) / unit * unit;
}

/// A work-item's share of a row of a sink's results.
inline int own_features(int terms, const ChainTile& tile) {
  return (padded_terms(terms, tile) + 4 * tile.team - 1) / (4 * tile.team) * 4;
}

/// The bytes of each of an operand's lines in local memory.
inline int line_bytes(int terms, const ChainTile& tile) {
  if (tile.on_tensor_cores()) return (terms + 63) / 64 * 128;
  return 4 * (own_features(terms, tile) * tile.team + (tile.team > 1 ? 4 : 0));  // askew, to meet all banks
}

KILN_INLINE bool suits_tensor_cores(const Chain& chain, const Target& target);

/// The registers that a work-item may have, if `resident` work-groups are to fit.
KILN_INLINE int register_limit(const ChainTile& tile);

/// The first that fits the device, of a list that starts with the quickest.
KILN_INLINE std::optional<ChainTile> chain_tile(const Chain& chain, const Target& target);

/// The chains have their tiles. They may be somewhat slower, if the middle is so large that memory counts for more.
KILN_INLINE bool worth_chaining(const Graph& graph, const Middle& middle, const std::vector<LoweredSweep>& sweeps,
                                const Target& target);

}  // namespace kiln::detail
