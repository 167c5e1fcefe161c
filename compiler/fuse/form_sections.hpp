// A group is a set of instances that point at each other. The emitter wants a list, so this pass writes each group out
// as straight-line code, with a store for each value that another group loads.
#pragma once

#include <vector>

#include "groups.hpp"
#include "section.hpp"

namespace kiln::detail {

/// In an order in which they can run.
KILN_INLINE std::vector<Section> form_sections(const Graph& graph, Groups& state);

}  // namespace kiln::detail
