// Chooses the tiles of a loop's products, which compete for its registers and its local memory.
#pragma once

#include <span>
#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../kernels/product/held.hpp"

namespace kiln::detail {

/// A tile for each matrix, for a work-group of `team` that has `local_bytes` to spare.
KILN_INLINE std::vector<LoopTile> tile_weights(std::span<const Weights> matrices, int team, int64_t local_bytes,
                                               const Target& target);

/// What one step's products take, roughly.
KILN_INLINE int64_t product_cycles(std::span<const LoopTile> tiles, int team);

/// The size of work-group for which they take least.
KILN_INLINE int team_for(std::span<const Weights> matrices, const Target& target);

}  // namespace kiln::detail
