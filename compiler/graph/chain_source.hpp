// Which products may start a chain. The walk leaves those lazy, and the compiler looks for chains from them.
#pragma once

#include "../base/hardware.hpp"
#include "operation.hpp"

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
  // A GPU gains by the launches that it saves. A CPU gains nothing while the middle stays in its cache.
  const int64_t least = target.gpu ? hardware::elements_in_a_launch / 2 : hardware::cached_bytes(false) / 4;
  // One comparison, so that sizes which fail in different ways share a plan.
  const Size margin = lesser(operation.size - least * target.compute_units,
                             lesser(most_chain_terms - terms, rows * columns / (rows + columns) - terms));
  return margin >= 0;
}

}  // namespace kiln::detail
