// Writing or folding through an array of indices, with the same bits on every run.
#pragma once

#include <cstdint>
#include <memory>

#include "../base/linkage.hpp"
#include "../base/size.hpp"
#include "../graph/routine.hpp"

namespace kiln::detail {

enum class ScatterMode : uint8_t { assign, add, multiply, maximum, minimum };

/// From base [outer, n, inner], i32 or i64 indices [1 or outer, m, 1 or inner] and updates [outer, m, inner], the base
/// with each update put at its index on the middle axis. Negative indices wrap; one out of range is reported and
/// touches nothing. Of the updates for one place the last is assigned, or all are folded into it.
/// With `onto_zeros` the base is zeros, and no input.
KILN_INLINE std::shared_ptr<const Routine> scatter_routine(ScatterMode mode, bool onto_zeros = false);

/// Whether a GPU may pass over all of a base, since that costs little beside the updates or the launch. Estimates.
inline bool is_dense_scatter(Size places, Size updates) { return places <= greater(4 * updates, 1 << 21); }

}  // namespace kiln::detail
