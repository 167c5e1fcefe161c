// A row is folded by one work-group, so a few long rows would leave most of the device idle. This pass cuts them into
// runs, whose results a second reduction folds.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../fuse/builder.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

KILN_INLINE std::optional<Graph> split_reductions(const Graph& graph, const Target& target);

/// Into how many runs each row must be cut to fill the device.
KILN_INLINE Size reduction_parts(const Space& space, const Target& target);

/// The value that folds the [outer, parts, inner] results of `partial`.
KILN_INLINE int add_second_stage(Builder& built, Value partial, Op op, const Space& space);

}  // namespace kiln::detail
