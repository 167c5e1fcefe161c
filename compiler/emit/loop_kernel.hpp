// The kernel that runs every step of a scan.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"
#include "../plan/launch.hpp"

namespace kiln::detail {

/// `scan` is a value of `graph` with a schedule, and `results` are its result values.
KILN_INLINE Launch loop_launch(const Graph& graph, const Value& scan, const std::vector<int>& results,
                               const Target& target);

}  // namespace kiln::detail
