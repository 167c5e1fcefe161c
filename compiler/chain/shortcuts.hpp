// A chain's code once more, for the tiles that have no mask and no edge in them. Nearly all do, and on tensor cores
// each instruction of that code costs about a quarter of a product.
#pragma once

#include "../base/linkage.hpp"
#include "chain.hpp"

namespace kiln::detail {

/// Beyond leaving out the masks, it takes liberties only with an approximate chain `on_tensor_cores`:
///
/// - Factors and addends that change more seldom than the elements are gathered, and applied by one fma. Not so against
/// a
///   shift that moves: on an H200 that was a tenth slower.
/// - What only guards against a NaN is left out, if a NaN there would surely reach a total. The sweep is then done
/// again.
KILN_INLINE Chain::Shortcut shortcut_of(const Chain& chain, bool on_tensor_cores);

}  // namespace kiln::detail
