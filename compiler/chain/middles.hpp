// Finds the matrices that need never be stored. A *middle* is some products that are larger than their operands, with
// all that follows from them element by element. It can be chained if nothing but sinks reads it.
#pragma once

#include <vector>

#include "../base/hardware.hpp"
#include "../base/linkage.hpp"
#include "chain.hpp"

namespace kiln::detail {

/// The most terms of a source, and results of a sink in each row.
inline constexpr int most_chain_terms = 256;

/// Whether it is a product that is cheaper to compute again than to keep.
inline bool may_start_chain(const Operation& operation, const Target& target) {
  if (operation.kind != Kind::product || !is_float(operation.dtype) || operation.dtype == f64) return false;
  const Contraction& what = operation.contraction();
  const bool family_is_forced = what.spec.tiles > 0 && what.spec.tiles < first_forced_tile;
  if (what.spec.form != ProductSpec::Form::matmul || family_is_forced) return false;
  const Size terms = what.a[-1], rows = what.result[-2], columns = what.result[-1];
  // One comparison, so that sizes which fail in different ways share a plan.
  const Size margin = lesser(operation.size - hardware::elements_in_a_launch / 2 * target.compute_units,
                             lesser(most_chain_terms - terms, rows * columns / (rows + columns) - terms));
  return margin >= 0;
}

/// A reduction or a product that takes a middle along its rows, or down its columns.
struct Outlet {
  int value;
  Reading term;     // over the sweep
  Extent extent;    // of the sweep
  bool turned;      // it goes down the columns of the middle's first product
  int factor = -1;  // of a product: which of its inputs is the narrow one
  Space rest{};     // of a reduction that takes several rows into each result: how it folds their totals
};

struct Middle {
  std::vector<int> values;  // in order, the outlets apart
  std::vector<Outlet> outlets;
};

KILN_INLINE std::vector<Middle> find_middles(const Graph& graph, const Target& target);

}  // namespace kiln::detail
