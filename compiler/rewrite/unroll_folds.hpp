// A kernel folds along one axis, so a fold of a few terms inside a long one, such as a distance within a sum over all
// pairs, would have to be stored. This pass makes the short fold a map of its terms. If the long fold keeps those few
// components, it becomes one fold for each, and they share a kernel and all that their terms have in common.
// On a GPU a lone fold of 2 or 3 terms, or of 4 that lie apart, becomes a map too, which has more loads in flight than
// a kernel of rows.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../fuse/builder.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// What a sum of floats starts from, so that it is never -0. A pass cannot add scalars, which are the program's.
KILN_INLINE int zeros_of(Builder& built, DType dtype, Size size);

/// Folds the terms one after another. The fold's input is a value of `built`.
KILN_INLINE int fold_as_map(Builder& built, const Value& fold);

KILN_INLINE std::optional<Graph> unroll_folds(const Graph& graph, const Target& target);

}  // namespace kiln::detail
