// A GPU's scatter of many single elements to many places: they are first dealt into buckets of neighbouring places.
#pragma once

#include "scatter_job.hpp"

namespace kiln::detail::scattering {

/// Whether it can do the job, and is quicker than a sort of the indices.
KILN_INLINE bool suits_buckets(const Job& job, const Target& target);

KILN_INLINE RoutinePlan buckets_plan(const Job& job, const Target& target);

}  // namespace kiln::detail::scattering
