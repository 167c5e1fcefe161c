// A GPU's scatter to many columns of few places: each work-item folds into a copy of its own, with no atomics.
#pragma once

#include "scatter_job.hpp"

namespace kiln::detail::scattering {

/// Whether it can do the job, and is the quickest way.
KILN_INLINE bool suits_copies(const Job& job, const Target& target);

KILN_INLINE RoutinePlan copies_plan(const Job& job, const Target& target);

}  // namespace kiln::detail::scattering
