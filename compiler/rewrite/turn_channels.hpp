// A convolution fetches whole aligned vectors only if the channels of its operands lie last in memory. Where that pays,
// they are turned so first. Element-wise code between two convolutions then stays in that order, and needs no turn.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Without `fusion`, each convolution turns its own operands, and nothing stays turned.
KILN_INLINE std::optional<Graph> turn_channels(const Graph& graph, const Target& target, bool fusion);

}  // namespace kiln::detail
