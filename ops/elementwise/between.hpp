// Differences, and points between two numbers, for operands so large that a difference would overflow, or that a float
// would take one integer for another.
#pragma once

#include <initializer_list>
#include <string_view>

#include "../core/array.hpp"

namespace kiln::detail {

/// The dtype in which the floats among the operands meet; f32 if there are none.
KILN_INLINE DType float_result(std::string_view op, std::initializer_list<const Array*> operands);

/// What a result of that dtype is computed in.
inline DType wide_dtype(DType dtype) { return dtype == f64 ? f64 : f32; }

/// A difference as f32 or f64.
struct Gap {
  /// a - b. Integers are subtracted before they are rounded.
  KILN_INLINE static Gap of(std::string_view op, const Array& a, const Array& b, DType wide);

  Array whole;
  Array half;  // finite, if both numbers are
};

KILN_INLINE Array operator/(const Gap& rise, const Gap& run);

/// a * of_a + b * of_b in the dtype of the weights, f32 or f64, whose sum is 1. It is measured from the nearer end, so
/// it is exact at each, and where the two are equal. An end with a weight of 0 may be infinite or NaN.
KILN_INLINE Array between(const Array& a, const Array& b, const Array& of_a, const Array& of_b);

}  // namespace kiln::detail
