// Finds a loop's batch: the axis along which its values do not meet. Values have no shapes, so the products tell where
// it lies, or else a fold along a leading axis, and the layouts pass that on to every other value.
#pragma once

#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// The operand of a matrix product that is one matrix from outside the loop, if any is; the second rather than the
/// first.
KILN_INLINE std::optional<int> weights_of(const Loop& loop, const Value& product);

/// A guess, on which only speed depends.
struct LoopBatch {
  int64_t size = 0;
  std::vector<Layout> orders;  // by value: all its elements, with the batch as the first axis
};

KILN_INLINE LoopBatch find_batch(const Loop& loop, const std::vector<bool>& live);

}  // namespace kiln::detail
