// Products and sums in Einstein's notation.
#pragma once

#include <string_view>

#include "../core/array.hpp"

namespace kiln {

/// NumPy's subscripts, with `...`. Three or more operands are multiplied in a cheap order. Integers wrap in the dtype
/// that the operands promote to, and f16 and bf16 are rounded once.
KILN_INLINE Array einsum(std::string_view subscripts, const Arrays& operands);

}  // namespace kiln
