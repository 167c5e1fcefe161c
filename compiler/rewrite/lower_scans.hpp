// The fuser knows no loops. So each scan either gets the schedule of one kernel, which the fuser leaves alone, or
// becomes a block that is repeated, or is unrolled. It is one pass, since a scan's schedule depends on what the scans
// before it and around it have become.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Without `fusion` every scan is unrolled. If `sparing`, none is repeated: a block holds all its buffers at once.
KILN_INLINE std::optional<Graph> lower_scans(const Graph& graph, const Target& target, bool fusion,
                                             bool sparing = false);

}  // namespace kiln::detail
