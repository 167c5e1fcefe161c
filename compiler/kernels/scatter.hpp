// Writing or folding through an array of indices, with the same bits on every run.
#pragma once

#include <cstdint>
#include <memory>

#include "../base/linkage.hpp"
#include "../base/size.hpp"
#include "../graph/routine.hpp"

namespace kiln::detail {

enum class ScatterMode : uint8_t { assign, add, multiply, maximum, minimum };

struct ScatterKind {
  ScatterMode mode;
  bool onto_zeros = false;  // the base is zeros, and no input
  bool ordered = false;     // the results of index_order_routine() are two further inputs
};

/// From base [outer, n, inner], i32 or i64 indices [1 or outer, m, 1 or inner] and updates [outer, m, inner], the base
/// with each update put at its index on the middle axis. Negative indices wrap; one out of range is reported and
/// touches nothing. Of the updates for one place the last is assigned, or all are folded into it.
KILN_INLINE std::shared_ptr<const Routine> scatter_routine(ScatterKind kind);

/// From indices [outer, m, inner] into an axis of n, their sorted items as u64 [outer, inner, m], and where each
/// place's items start, as i64 [outer, inner, n + 1].
KILN_INLINE std::shared_ptr<const Routine> index_order_routine();

/// Whether the scatter would sort its indices. Their order is then best a value of its own, which other scatters share.
KILN_INLINE bool scatter_takes_order(ScatterKind kind, const ArrayType& base, const ArrayType& indices,
                                     const Target& target);

/// Whether a GPU may pass over all of a base, since that costs little beside the updates or the launch. Estimates.
inline bool is_dense_scatter(Size places, Size updates) { return places <= greater(4 * updates, 1 << 21); }

}  // namespace kiln::detail
