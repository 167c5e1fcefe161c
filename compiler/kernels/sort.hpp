// Sorting and searching. In their order -0 equals 0, and every NaN is equal and above all numbers.
#pragma once

#include <cstdint>
#include <memory>

#include "../base/linkage.hpp"
#include "../graph/routine.hpp"
#include "order.hpp"

namespace kiln::detail {

/// From [rows, n], the first k positions that sort each row, as i64 [rows, k]. Equal elements keep their order.
KILN_INLINE std::shared_ptr<const Routine> argsort_routine(Order order);

/// From ascending [1 or rows, n] and values [rows, m] of one dtype, where each belongs in its row, as i64 [rows, m].
KILN_INLINE std::shared_ptr<const Routine> searchsorted_routine(Side side);

}  // namespace kiln::detail
