// Gives each stored value a buffer. A buffer passes on when its value has been read for the last time, within one
// kernel where each element is read before it is written. The graph's donated buffers take part, so `a *= 3` and
// `a.at(0) = 1` work in place. Buffers that cannot be passed on, for their sizes, are taken and freed as the plan runs.
#pragma once

#include <vector>

#include "launch.hpp"
#include "plan.hpp"

namespace kiln::detail {

/// If `sparing`, no value gets a new buffer that is larger than it needs.
KILN_INLINE Plan assign_buffers(const Graph& graph, std::vector<Launch> launches, bool sparing);

}  // namespace kiln::detail
