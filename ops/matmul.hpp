// Matrix products.
#pragma once

#include "../compiler/kernels/product.hpp"
#include "array.hpp"

namespace kiln {

/// Batched and broadcast, as NumPy's. Views and casts of the operands, and element-wise consumers, cost no launch.
KILN_INLINE Array matmul(const Array& a, const Array& b);

/// For the products and convolutions made from then on, and their gradients.
KILN_INLINE void set_matmul_precision(Precision precision);
KILN_INLINE Precision matmul_precision();

}  // namespace kiln
