// Writes the sweeps of one middle as chains.
#pragma once

#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "sweeps.hpp"

namespace kiln::detail {

/// It has a result for each member of its sweep: a row's totals lie side by side.
struct LoweredSweep {
  Chain chain;
  std::vector<int> inputs{};  // values of the graph: the arrays, and then the scalars
  int arrays = 0;
  std::vector<ArrayType> results{};  // a maximum that is wider than the program's is an input of later sweeps as it is
};

/// The chains have no shortcut and no tile yet. Nothing, if one would be too much for a kernel.
KILN_INLINE std::optional<std::vector<LoweredSweep>> lower_sweeps(const Graph& graph, const Middle& middle,
                                                                  const std::vector<Sweep>& sweeps,
                                                                  const std::vector<bool>& light, const Target& target);

}  // namespace kiln::detail
