// Horizontal fusion: independent kernels as one launch, each with a range of its work-groups. Those with the same text,
// such as an optimiser's update of each parameter, share that text and only choose their arguments.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "excerpt.hpp"

namespace kiln::detail {

/// The kernels that have been put together so far, by how they were. It knows drafts by their addresses.
using MergedKernels = std::unordered_map<Digest, std::shared_ptr<const KernelSource>, Digest::Hash>;

/// As few launches as the device's limits allow, unless a few more spare many kernels.
KILN_INLINE std::vector<Launch> merge_parts(const std::vector<Part>& parts, const Target& target,
                                            MergedKernels& kernels);

}  // namespace kiln::detail
