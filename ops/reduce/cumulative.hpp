// Running totals, and differences.
#pragma once

#include <optional>

#include "../core/array.hpp"

namespace kiln {

// With no axis, of the flattened array. Booleans and integers give 64 bits.
KILN_INLINE Array cumsum(const Array& x, std::optional<int> axis = {});
KILN_INLINE Array cumprod(const Array& x, std::optional<int> axis = {});

/// Each element less the one before it, `times` over.
KILN_INLINE Array diff(const Array& x, Int times = 1, int axis = -1);

}  // namespace kiln
