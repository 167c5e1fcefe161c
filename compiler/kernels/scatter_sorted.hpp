// The last resort of a scatter: its indices are sorted, and each run of equal ones has one writer.
#pragma once

#include <cstdint>

#include "scatter_job.hpp"

namespace kiln::detail::scattering {

/// The most updates for a place that are always just folded one after another.
inline constexpr int64_t fan = 32;

KILN_INLINE RoutinePlan sorted_plan(const Job& job, const Target& target);

/// That of index_order_routine().
KILN_INLINE RoutinePlan order_plan(const ArrayType& indices, Size n, const Target& target);

}  // namespace kiln::detail::scattering
