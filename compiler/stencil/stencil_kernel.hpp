// The kernel that takes a stencil through several steps. It is written for the grid's very sizes. Only a march is also
// written for its number of steps, so the passes of a loop share one kernel, or two.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../graph/routine.hpp"
#include "time_tile.hpp"

namespace kiln::detail {

/// Of a routine whose inputs are a series' carries, arrays and scalars, and whose results are the carries. The last two
/// arguments are left out: the number of steps, and whether carries that only keep a rim must be stored in full.
KILN_INLINE RoutineLaunch stencil_launch(const Stencil& stencil, const TimeTile& tile, int first_scalar, int steps,
                                         const Target& target);

}  // namespace kiln::detail
