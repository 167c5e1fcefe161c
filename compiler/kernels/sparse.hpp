// The product of a sparse matrix in compressed rows and a dense one, with the same bits on every run.
#pragma once

#include <memory>

#include "../base/linkage.hpp"
#include "../graph/routine.hpp"

namespace kiln::detail {

/// From i64 starts [m + 1], i32 columns and values [entries], and x [n, k], the product [m, k]. The starts ascend to
/// `entries`, and the columns are in range. The values and x have one dtype, of at least 32 bits.
KILN_INLINE std::shared_ptr<const Routine> sparse_product_routine();

}  // namespace kiln::detail
