// A map may take its elements in any order. One that reads a fold's results, but in another order than the fold's own,
// is turned to that order, so that it can join the fold's kernel: a norm over axes on both sides of a kept one, or the
// gradient of a softmax of a transpose. So is one that would have a value stored only to read it in another order.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "groups.hpp"

namespace kiln::detail {

/// For each element of `rows`, a position of `broadcast` that reads its row's result, if strides can say that.
KILN_INLINE std::optional<Layout> order_by_rows(const Layout& broadcast, const Space& rows);

/// Makes the group of the instance `use` take its positions in this order. It stays as it is if it is no plain map, or
/// if strides cannot say that; the answer is then false.
KILN_INLINE bool turn_group(const Graph& graph, Groups& state, int use, const Layout& order);

}  // namespace kiln::detail
