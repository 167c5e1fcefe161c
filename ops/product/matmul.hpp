// Matrix products.
#pragma once

#include "../../compiler/kernels/product/product.hpp"
#include "../core/array.hpp"

namespace kiln {

/// Batched and broadcast, as NumPy's. Views and casts of the operands, and element-wise consumers, cost no launch.
KILN_INLINE Array matmul(const Array& a, const Array& b);

/// For the products and convolutions made from then on, and their gradients.
KILN_INLINE void set_matmul_precision(Precision precision);
KILN_INLINE Precision matmul_precision();

namespace detail {

/// matmul(). With `unrounded`, f16 and bf16 give their sums as f32, for a caller that has more to add before it rounds.
KILN_INLINE Array matrix_product(const Array& a, const Array& b, bool unrounded);

}  // namespace detail

}  // namespace kiln
