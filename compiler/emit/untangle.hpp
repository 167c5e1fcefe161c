// The arrays of a fold may lie in orders so different that no kernel takes whole sectors of them all: a norm over short
// rows of a transpose, say. A map turns an array at the speed of a copy. So such a fold reads and writes copies that
// lie in its own order, where those cost less than the sectors that it would waste. On a CPU, so do a product's
// consumers.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../fuse/section.hpp"

namespace kiln::detail {

/// The sections are in the order of their stages, and stay so. Says whether it changed any.
KILN_INLINE bool untangle(Graph& graph, std::vector<Section>& sections, const Target& target);

}  // namespace kiln::detail
