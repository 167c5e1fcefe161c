// Running sums and products.
#pragma once

#include <cstdint>
#include <memory>

#include "../base/linkage.hpp"
#include "../graph/routine.hpp"

namespace kiln::detail {

enum class Cumulative : uint8_t { sum, product };

/// From [outer, n, inner], the running totals along the middle axis, from its end if `reverse`. The result has the
/// input's shape; its dtype is the input's for floats, and i64 or u64 for the others.
KILN_INLINE std::shared_ptr<const Routine> cumulative_routine(Cumulative op, bool reverse);

}  // namespace kiln::detail
