// How well a dtype holds a C++ number, or the elements of an array.
#pragma once

#include <cfloat>
#include <compare>
#include <cstdint>

#include "../core/array.hpp"

namespace kiln::detail {

/// Of a float's significand, or of an integer's magnitude.
constexpr int digits_of(DType dtype) {
  const int bits = 8 * size_of(dtype);
  if (!is_float(dtype)) return is_signed_integer(dtype) ? bits - 1 : bits;
  return dtype == f16 ? 11 : dtype == bf16 ? 8 : dtype == f32 ? 24 : 53;
}

constexpr double least_normal_of(DType dtype) { return dtype == f16 ? 0x1p-14 : dtype == f64 ? DBL_MIN : FLT_MIN; }

/// From the best to the worst.
enum class Fit : uint8_t {
  exact,
  rounded,          // a C++ float, such as 0.1, that keeps all the digits of the dtype
  too_many_digits,  // an integer that a float would take for another
  out_of_range,     // a number that would wrap, overflow or underflow; or, for an integer dtype, a fraction
};

KILN_INLINE Fit fit_of(Constant number, DType dtype);

/// Of a weak number, or of an array that promotes to `dtype`.
KILN_INLINE Fit fit_of(const Array& operand, DType dtype);

/// What two arrays that promote to `dtype` are multiplied in: that, unless it has 16 bits and one does not fit.
KILN_INLINE DType working_dtype(const Array& a, const Array& b, DType dtype);

/// Whether `from` has values outside the range of `to`. Both are floats, or neither is.
KILN_INLINE bool narrows(DType from, DType to);

/// `value`, to be stored as a `dtype`. An integer that would wrap spoils it, as a bad index does; `op` is a literal.
KILN_INLINE Array within_range(const char* op, const Array& value, DType dtype);

/// The number, or a value of `dtype` with no other between the two. NaN is 0 as an integer.
KILN_INLINE Constant neighbour(Constant number, DType dtype);

/// Rounds neither.
KILN_INLINE std::partial_ordering compare(Constant a, Constant b);

KILN_INLINE double as_double(Constant number);
KILN_INLINE Array weak_array(Constant number);

}  // namespace kiln::detail
