// Sorting and searching. In their order -0 equals 0, and every NaN is equal and above all numbers.
#pragma once

#include <cstdint>
#include <memory>

#include "../base/linkage.hpp"
#include "../graph/routine.hpp"
#include "order.hpp"

namespace kiln::detail {

/// So many of the first positions are found in registers, and along any axis.
inline constexpr int64_t few_selected = 8;

/// From [rows, n], the first k positions that sort each row, as i64 [rows, k]. Equal elements keep their order.
/// For k up to `few_selected` it also takes [rows, n, inner], and gives [rows, k, inner].
KILN_INLINE std::shared_ptr<const Routine> argsort_routine(Order order);

/// From ascending [1 or rows, n] and values [rows, m] of one dtype, where each belongs in its row, as i64 [rows, m].
KILN_INLINE std::shared_ptr<const Routine> searchsorted_routine(Side side);

}  // namespace kiln::detail
