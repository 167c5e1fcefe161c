// Discrete random choices, from the same stream as random::uniform.
#pragma once

#include "../indexing/indexing.hpp"
#include "random.hpp"

namespace kiln::random {

/// In [low, high).
KILN_INLINE Array integers(const Shape& shape, Int low, Int high, DType dtype = i32);

/// Booleans, each true with its probability: a number, or an array that broadcasts to `shape`.
KILN_INLINE Array bernoulli(const Shape& shape, const Array& probability = 0.5);

/// For each row along `axis`, an i64 position, drawn with the probabilities softmax(logits).
KILN_INLINE Array categorical(const Array& logits, int axis = -1);

/// 0, 1, ... count - 1 in a random order, as i64.
KILN_INLINE Array permutation(Int count);

/// The slices along `axis` in a random order.
template <std::same_as<Array> A>
Array permutation(const A& x, int axis = 0) {
  return take(x, permutation(x.shape()[detail::resolve_axis("permutation", axis, x.shape())]), axis);
}

}  // namespace kiln::random
