// Finds the matrices that need never be stored. A *middle* is some products that are larger than their operands, with
// all that follows from them element by element. It can be chained if nothing but sinks reads it.
#pragma once

#include <optional>
#include <vector>

#include "../base/linkage.hpp"
#include "../graph/chain_source.hpp"
#include "chain.hpp"

namespace kiln::detail {

/// A reduction or a product that takes a middle along its rows, down its columns, or over its batches.
struct Outlet {
  int value;
  Reading term;     // over the sweep
  Extent extent;    // of the sweep
  bool turned;      // it goes down the columns of the middle's first product
  int factor = -1;  // of a product: which of its inputs is the narrow one
  Space rest{};     // of a reduction that takes several rows or parts into each result: how it folds their totals
  std::optional<Chain::Turns> turns{};
};

struct Middle {
  std::vector<int> values;  // in order, the outlets apart
  std::vector<Outlet> outlets;
};

KILN_INLINE std::vector<Middle> find_middles(const Graph& graph, const Target& target);

}  // namespace kiln::detail
