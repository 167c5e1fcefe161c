// The CPU kernel for convolutions with few results in a group, such as depthwise ones, which would not repay a panel.
#pragma once

#include <cstdint>

#include "unit.hpp"

namespace kiln::detail {

/// Whether the product takes this kernel, and no tile.
KILN_INLINE bool goes_by_planes(const Product& product, const Target& target);

/// As product_parts() and product_unit(), of such a product.
KILN_INLINE int64_t planes_parts(const Product& product, const Target& target);
KILN_INLINE ProductUnit planes_unit(const Product& product, const Target& target);

}  // namespace kiln::detail
