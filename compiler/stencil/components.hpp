// A state may hold several fields in one array, along a short first or last axis: the populations of a lattice, or the
// density and momentum of a fluid. Its step slices, flips, broadcasts and stacks along that axis, which are no shifts.
// With a value for each component they all vanish, and a stencil of several fields is left.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// The longest axis that is taken for one of components.
inline constexpr int most_components = 32;

/// A series' step, whose carries may be parts of the series' own. A parameter's `number` still names the array.
struct SplitStep {
  Graph step;
  std::vector<Layout> carried;  // by carry: its elements in that array
};

/// The step as it is, and then split in each way that its layouts suggest and allow. All compute the same bits.
KILN_INLINE std::vector<SplitStep> split_components(const Graph& step);

}  // namespace kiln::detail
