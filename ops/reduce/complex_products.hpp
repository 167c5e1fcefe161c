// Products of many complex numbers. A kernel folds one real at a time, so these take log2(length) element-wise steps.
#pragma once

#include "../core/array.hpp"

namespace kiln::detail {

/// From [outer, length, inner], which is not empty, the products [outer, 1, inner].
KILN_INLINE Array complex_product(const Array& z);

/// Along the middle of [outer, length, inner].
KILN_INLINE Array complex_running_product(const Array& z);

}  // namespace kiln::detail
