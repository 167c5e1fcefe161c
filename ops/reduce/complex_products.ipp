#pragma once

#include "../elementwise/elementwise.hpp"
#include "../indexing/concat.hpp"
#include "complex_products.hpp"

namespace kiln::detail {

KILN_INLINE Array complex_product(const Array& z) {
  const int64_t length = z.shape()[1], half = length / 2;
  if (length == 1) return z;
  const Array pairs = complex_product(z(_, range(0, half)) * z(_, range(half, 2 * half)));
  return length % 2 == 0 ? pairs : pairs * z(_, range(-1, _));
}

// Each step doubles the number of factors that an element has taken in.
KILN_INLINE Array complex_running_product(const Array& z) {
  Array products = z;
  for (int64_t reach = 1; reach < z.shape()[1]; reach *= 2)
    products = concat({products(_, range(_, reach)), products(_, range(reach, _)) * products(_, range(_, -reach))}, 1);
  return products;
}

}  // namespace kiln::detail
