// How the work-items that share a row of a loop divide its products, and where they keep the weights.
//
//            columns, `width` to a work-item
//           +------+------+------+
//           |  0   |  1   |  2   |   part 0: `terms` rows of the weights
//           +------+------+------+
//           |  3   |  4   |  5   |   part 1
//           +------+------+------+
//
// A work-item meets the same weights at every step. It holds the first of its terms in registers and the next in local
// memory, and reads only the rest again.
#pragma once

#include <span>
#include <vector>

#include "../base/dtype.hpp"
#include "../base/linkage.hpp"
#include "../base/target.hpp"

namespace kiln::detail {

/// The weights of a product.
struct Weights {
  int64_t depth, columns;
  DType dtype;
};

struct LoopTile {
  Weights weights;
  int width = 1;
  int stride = 1;  // the terms that are taken at once; it divides the three counts below
  int64_t parts = 1;
  int64_t terms = 0, in_registers = 0, in_local = 0;

  int64_t across() const { return weights.columns / width; }
};

/// A tile for each matrix, for a work-group of `team` that has `local_bytes` to spare.
KILN_INLINE std::vector<LoopTile> tile_weights(std::span<const Weights> matrices, int team, int64_t local_bytes,
                                               const Target& target);

/// What one step's products take, roughly.
KILN_INLINE int64_t product_cycles(std::span<const LoopTile> tiles, int team);

/// The size of work-group for which they take least.
KILN_INLINE int team_for(std::span<const Weights> matrices, const Target& target);

}  // namespace kiln::detail
