// The fuser tells values apart by their numbers, and looks through one view at a time. So equal values must be one,
// views of views one view, and reshapes gone. The rules are the Builder's, and change no bit of any value.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Nothing, if an earlier pass has put the graph through a Builder. Values that no output needs may remain.
KILN_INLINE std::optional<Graph> simplify(const Graph& graph);

}  // namespace kiln::detail
