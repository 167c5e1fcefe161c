// The unit for a product within a loop's kernel: one row, or on a CPU a few, by a matrix that is the same at every
// step. The work-items that share the row divide it so:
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

#include <cstdint>
#include <functional>
#include <string>

#include "../../base/dtype.hpp"
#include "../../base/linkage.hpp"
#include "../../base/target.hpp"
#include "../../form/builder.hpp"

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

struct HeldProduct {
  /// Gives so many adjacent elements, from two coordinates on, in their register type.
  using Load = std::function<std::string(const std::string& row, const std::string& column, int width)>;
  using Store =
      std::function<void(const std::string& row, const std::string& column, int width, const std::string& sums)>;

  LoopTile tile;
  int number;   // no other product of the kernel has it
  int team;     // the work-items that share it. If they are several, the kernel has declared `me`
  int rows;     // of results: the left operand's, or for a team the tile's parts
  bool turned;  // the weights' rows do not lie along memory

  // The ends. They write statements where the unit stands, since the arrays may be on chip.
  Load load_a, load_b;
  Store store;
};

/// Before the loop: declares and fills the registers and local memory that hold the weights.
KILN_INLINE void hold_weights(KernelBuilder& out, const HeldProduct& product, const Target& target);

/// Within a step.
KILN_INLINE void multiply_held(KernelBuilder& out, const HeldProduct& product, const Target& target);

}  // namespace kiln::detail
