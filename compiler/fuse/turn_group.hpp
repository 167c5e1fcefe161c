// A map may take its elements in any order. One that reads a fold's results, but in another order than the fold's own,
// is turned to that order, so that it can join the fold's kernel: a norm over axes on both sides of a kept one, or the
// gradient of a softmax of a transpose.
#pragma once

#include "../base/linkage.hpp"
#include "groups.hpp"

namespace kiln::detail {

/// Reorders the group of the instance `use`, which broadcasts the results of `rows`, so that it goes by those rows. It
/// stays as it is if it is no plain map, or if strides cannot say that.
KILN_INLINE void turn_group(const Graph& graph, Groups& state, int use, const Space& rows);

}  // namespace kiln::detail
