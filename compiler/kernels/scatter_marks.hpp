// A GPU's scatter by few indices: each row looks through them for its own updates, and folds those in their order.
#pragma once

#include "scatter_job.hpp"

namespace kiln::detail::scattering {

/// Whether it can do the job, and is the quickest way.
KILN_INLINE bool suits_marks(const Job& job, const Target& target);

KILN_INLINE RoutinePlan marks_plan(const Job& job, const Target& target);

}  // namespace kiln::detail::scattering
