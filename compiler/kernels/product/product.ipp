#pragma once

#include "product.hpp"
#include "sliding.hpp"
#include "write.hpp"

namespace kiln::detail {

KILN_INLINE int64_t product_parts(const Product& product, const Target& target) {
  if (slides(product, target)) return sliding_parts(product, target);
  const Geometry geometry = geometry_of(product);
  return geometry.k <= deepest_whole ? 1 : choose_tiling(product, geometry, target, 0).parts;
}

KILN_INLINE ProductKernel product_kernel(const Product& product, const Target& target) {
  if (slides(product, target)) return sliding_kernel(product, target);
  const Geometry geometry = geometry_of(product);
  return product_text::write_product(product, geometry, choose_tiling(product, geometry, target, product.parts),
                                     target);
}

}  // namespace kiln::detail
