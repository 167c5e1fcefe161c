// Running sums, products and extremes.
#pragma once

#include <cstdint>
#include <memory>

#include "../base/linkage.hpp"
#include "../graph/routine.hpp"

namespace kiln::detail {

enum class Cumulative : uint8_t { sum, product, maximum, minimum };

/// From [outer, n, inner], the running totals along the middle axis, from its end if `reverse`. The result has the
/// input's shape; its dtype is the input's, but i64 or u64 for the sums and products of what is not a float.
KILN_INLINE std::shared_ptr<const Routine> cumulative_routine(Cumulative op, bool reverse);

}  // namespace kiln::detail
