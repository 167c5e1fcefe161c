// Turns sections into launches of OpenCL C kernels.
#pragma once

#include <vector>

#include "../base/target.hpp"
#include "../fuse/section.hpp"
#include "../plan/launch.hpp"

namespace kiln::detail {

/// With `fusion`, the maps of one stage share launches. A routine's scratch buffers become values of the graph.
KILN_INLINE std::vector<Launch> emit(Graph& graph, const std::vector<Section>& sections, const Target& target,
                                     bool fusion);

}  // namespace kiln::detail
