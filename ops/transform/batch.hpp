// What each primitive becomes when it is done for many slices at once. Values have no shape to the primitives, so the
// slices of one simply lie one after the other, as [count, size].
#pragma once

#include <cstdint>
#include <vector>

#include "../../compiler/graph/operation.hpp"
#include "../core/array.hpp"

namespace kiln::detail {

/// Some values, for each of `count` slices.
struct Batched {
  int64_t count;
  Arrays arrays{};
  std::vector<bool> shared{};  // whether an array is the one value of all the slices, in its own shape

  void add(Array array, bool is_shared) {
    arrays.push_back(std::move(array));
    shared.push_back(is_shared);
  }

  /// Value `k` as [count, size], shared or not.
  KILN_INLINE Array all(size_t k) const;

  /// Value `k`, whose shape is [1 or rows, ...], as [count * rows, ...]. With `may_share`, one row that is shared
  /// stays one.
  KILN_INLINE Array rows(size_t k, Shape shape, int64_t rows, bool may_share) const;
};

/// From the elements of [first, second, rest], the array [second, first * rest].
KILN_INLINE Array interchanged(const Array& x, int64_t first, int64_t second);

/// False for a scan, for a routine that does not work on rows, and where there is no room for another axis.
KILN_INLINE bool can_batch(const Operation& operation);

/// The value of such an operation, or each result of a routine, as [count, size].
KILN_INLINE Array batched(const Operation& operation, const Batched& inputs);
KILN_INLINE Arrays batched(const RoutineCall& routine, const Batched& inputs);

}  // namespace kiln::detail
