// No later pass, and no kernel, knows complex numbers. Here each becomes two real values, which fuse like any others.
//
// In memory the parts alternate, as NumPy and FFT libraries have them. So a complex buffer is a real one of twice the
// size, whose parts are two views; and a complex value that has to be stored is a place of two pieces.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// Nothing, if the graph is real. Each output and each buffer keeps its bytes.
KILN_INLINE std::optional<Graph> lower_complex(const Graph& graph);

}  // namespace kiln::detail
