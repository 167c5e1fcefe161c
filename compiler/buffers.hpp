// Gives each stored value a buffer. A buffer passes on when its value has been read for the last time, within one
// kernel where each element is read before it is written. The graph's donated buffers take part, so `a *= 3` and
// `a.at(0) = 1` work in place.
#pragma once

#include <vector>

#include "emit/launch.hpp"
#include "plan.hpp"

namespace kiln::detail {

KILN_INLINE Plan assign_buffers(const Graph& graph, std::vector<Launch> launches);

}  // namespace kiln::detail
