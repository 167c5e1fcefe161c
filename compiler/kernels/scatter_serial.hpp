// A CPU's scatters: a task owns some columns, and applies their updates in order.
#pragma once

#include "scatter_job.hpp"

namespace kiln::detail::scattering {

/// Works in the base itself.
KILN_INLINE RoutinePlan serial_plan(const Job& job, const Target& target);

/// For sums of floats, which would stall there. Where the columns are too few for the cores, those share out the
/// updates.
KILN_INLINE RoutinePlan summed_plan(const Job& job, const Target& target);

}  // namespace kiln::detail::scattering
