// A function that is known by its samples: its values between them, its slope, and its integral. A result has the dtype
// in which the floats among the operands meet, or f32.
#pragma once

#include <optional>

#include "../core/array.hpp"
#include "../core/yielding.hpp"

namespace kiln {

/// At each `x`, the line through the points of the vectors `xp`, which ascends, and `fp`. Beyond them it is `left` and
/// `right`, or else the value at that end.
KILN_INLINE Array interp(const Array& x, const Array& xp, const Array& fp, const std::optional<Array>& left = {},
                         const std::optional<Array>& right = {});

// Below, a `spacing` with no axes is the distance between samples. Any other holds their coordinates: as a vector, or
// in a shape that broadcasts to that of `y`, with as many axes.

/// The integral by the trapezoidal rule.
KILN_INLINE Array trapezoid(const Array& y, const Array& spacing = 1, int axis = -1);

/// The slope at each sample, by central differences, and at the ends by one-sided ones of order 1 or 2. Only a vector
/// needs no axis.
KILN_INLINE Array gradient(const detail::Yielding& y, const detail::Yielding& spacing = 1, std::optional<int> axis = {},
                           int edge_order = 1);

}  // namespace kiln
