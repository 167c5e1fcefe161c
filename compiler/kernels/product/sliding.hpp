// The GPU kernel for convolutions with few channels in a group, such as depthwise ones, which would leave a tile empty.
#pragma once

#include <cstdint>

#include "unit.hpp"

namespace kiln::detail {

/// Whether the product takes this kernel, and no tile.
KILN_INLINE bool slides(const Product& product, const Target& target);

/// As product_parts() and product_unit(), of a product that slides.
KILN_INLINE int64_t sliding_parts(const Product& product, const Target& target);
KILN_INLINE ProductUnit sliding_unit(const Product& product, const Target& target);

}  // namespace kiln::detail
