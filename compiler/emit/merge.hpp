// Horizontal fusion: independent kernels as one launch, each with a range of its work-groups. Those with the same text,
// such as an optimiser's update of each parameter, share that text and only choose their arguments.
#pragma once

#include <vector>

#include "writer.hpp"

namespace kiln::detail {

/// As few drafts as the device's limits allow.
KILN_INLINE std::vector<Draft> merge_drafts(std::vector<Draft> drafts, const Target& target);

}  // namespace kiln::detail
