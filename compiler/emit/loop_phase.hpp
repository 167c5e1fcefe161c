// One row's share of a phase, within a loop's kernel. The kernel has declared `row`, and `me` if work-items share it.
#pragma once

#include "../loop/schedule.hpp"
#include "writer.hpp"

namespace kiln::detail {

/// `busy` counts the work-items that earlier phases of the stage have taken, so that small ones run side by side.
KILN_INLINE void write_phase(Writer& out, const Schedule& schedule, const Section& phase, int64_t& busy);

}  // namespace kiln::detail
