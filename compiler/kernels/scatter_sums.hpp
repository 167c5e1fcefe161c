// A GPU's scatter_add with no sort: the updates are added as integers, whose sum is the same in any order.
#pragma once

#include "scatter_job.hpp"

namespace kiln::detail::scattering {

/// Whether it is quicker than buckets, and than a sort of the indices.
KILN_INLINE bool suits_integer_sums(const Job& job);

KILN_INLINE RoutinePlan integer_sums_plan(const Job& job, const Target& target);

}  // namespace kiln::detail::scattering
