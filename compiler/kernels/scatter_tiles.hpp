// A GPU's scatter in one launch: each work-group gathers the updates for a tile of the result in local memory.
#pragma once

#include "scatter_job.hpp"

namespace kiln::detail::scattering {

/// Whether it can do the job, and is the quickest way.
KILN_INLINE bool suits_tiles(const Job& job, const Target& target);

/// Whether a large job's tiles are so narrow that they use only a part of each sector that they read.
KILN_INLINE bool tiles_read_scraps(const Job& job, const Target& target);

KILN_INLINE RoutinePlan tiles_plan(const Job& job, const Target& target);

}  // namespace kiln::detail::scattering
