// Running totals, and differences.
#pragma once

#include <optional>

#include "../core/array.hpp"

namespace kiln {

// With no axis, of the flattened array. Booleans and integers give 64 bits.
KILN_INLINE Array cumsum(const Array& x, std::optional<int> axis = {});
KILN_INLINE Array cumprod(const Array& x, std::optional<int> axis = {});

// These keep the dtype. NaN wins, and of equal extremes the latest gets the gradient.
KILN_INLINE Array cummax(const Array& x, std::optional<int> axis = {});
KILN_INLINE Array cummin(const Array& x, std::optional<int> axis = {});

struct CumulativeOptions {
  bool include_initial = false;  // starts with the total of no elements
};

// The array API standard's cumsum and cumprod, for which only a vector may leave out the axis.
KILN_INLINE Array cumulative_sum(const Array& x, std::optional<int> axis = {}, CumulativeOptions options = {});
KILN_INLINE Array cumulative_prod(const Array& x, std::optional<int> axis = {}, CumulativeOptions options = {});

/// Each element less the one before it, `times` over.
KILN_INLINE Array diff(const Array& x, Int times = 1, int axis = -1);

}  // namespace kiln
