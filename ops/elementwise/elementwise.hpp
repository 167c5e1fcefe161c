// Element-wise functions, with broadcasting. On one device, how they were fused never changes a bit of a result.
#pragma once

#include "../../compiler/graph/op.hpp"
#include "../core/array.hpp"

namespace kiln {

namespace detail {

/// Promotes, broadcasts and applies. Errors carry `name`, or else the op's.
KILN_INLINE Array apply(Op op, std::initializer_list<const Array*> operands, std::string_view name = {});

/// The dtype in which these arrays and weak numbers meet.
KILN_INLINE DType common_dtype(std::string_view op, std::span<const Array* const> operands);

/// An array or a weak number as a `dtype` of `shape`, to which it must broadcast. A number must be within the range of
/// `dtype`, and goes to the device of `like`.
KILN_INLINE Array conform(std::string_view op, const Array& value, DType dtype, const Shape& shape,
                          const Array* like = nullptr);

}  // namespace detail

/// Integers wrap. A float saturates as an integer, and NaN becomes 0. A float is rounded once, to an infinity too.
/// A complex number becomes only another, or a boolean.
KILN_INLINE Array astype(const Array& x, DType dtype);

/// A condition that is not boolean holds where it is not zero. Beside f16, -1e9 is minus infinity where it is chosen.
KILN_INLINE Array where(const Array& condition, const Array& if_true, const Array& if_false);

KILN_INLINE Array clip(const Array& x, const Array& low, const Array& high);
KILN_INLINE Array positive(const Array& x);
KILN_INLINE Array pow(const Array& x, const Array& y);

/// x * y + z with one rounding. Kiln never contracts by itself.
inline Array fma(const Array& x, const Array& y, const Array& z) {
  return detail::apply(detail::Op::fma, {&x, &y, &z});
}

// clang-format off
inline Array negative(const Array& x) { return detail::apply(detail::Op::negative, {&x}); }
inline Array abs(const Array& x) { return detail::apply(detail::Op::abs, {&x}); }
inline Array sign(const Array& x) { return detail::apply(detail::Op::sign, {&x}); }
inline Array floor(const Array& x) { return detail::apply(detail::Op::floor, {&x}); }
inline Array ceil(const Array& x) { return detail::apply(detail::Op::ceil, {&x}); }
inline Array trunc(const Array& x) { return detail::apply(detail::Op::trunc, {&x}); }
inline Array round(const Array& x) { return detail::apply(detail::Op::round, {&x}); }
inline Array isnan(const Array& x) { return detail::apply(detail::Op::isnan, {&x}); }
inline Array isinf(const Array& x) { return detail::apply(detail::Op::isinf, {&x}); }
inline Array isfinite(const Array& x) { return detail::apply(detail::Op::isfinite, {&x}); }
inline Array signbit(const Array& x) { return detail::apply(detail::Op::signbit, {&x}); }
inline Array bitwise_invert(const Array& x) { return detail::apply(detail::Op::bitwise_invert, {&x}); }
inline Array sqrt(const Array& x) { return detail::apply(detail::Op::sqrt, {&x}); }
inline Array rsqrt(const Array& x) { return detail::apply(detail::Op::rsqrt, {&x}); }
inline Array exp(const Array& x) { return detail::apply(detail::Op::exp, {&x}); }
inline Array expm1(const Array& x) { return detail::apply(detail::Op::expm1, {&x}); }
inline Array log(const Array& x) { return detail::apply(detail::Op::log, {&x}); }
inline Array log1p(const Array& x) { return detail::apply(detail::Op::log1p, {&x}); }
inline Array log2(const Array& x) { return detail::apply(detail::Op::log2, {&x}); }
inline Array log10(const Array& x) { return detail::apply(detail::Op::log10, {&x}); }
inline Array sigmoid(const Array& x) { return detail::apply(detail::Op::sigmoid, {&x}); }
inline Array erf(const Array& x) { return detail::apply(detail::Op::erf, {&x}); }
inline Array sin(const Array& x) { return detail::apply(detail::Op::sin, {&x}); }
inline Array cos(const Array& x) { return detail::apply(detail::Op::cos, {&x}); }
inline Array tan(const Array& x) { return detail::apply(detail::Op::tan, {&x}); }
inline Array asin(const Array& x) { return detail::apply(detail::Op::asin, {&x}); }
inline Array acos(const Array& x) { return detail::apply(detail::Op::acos, {&x}); }
inline Array atan(const Array& x) { return detail::apply(detail::Op::atan, {&x}); }
inline Array sinh(const Array& x) { return detail::apply(detail::Op::sinh, {&x}); }
inline Array cosh(const Array& x) { return detail::apply(detail::Op::cosh, {&x}); }
inline Array tanh(const Array& x) { return detail::apply(detail::Op::tanh, {&x}); }
inline Array asinh(const Array& x) { return detail::apply(detail::Op::asinh, {&x}); }
inline Array acosh(const Array& x) { return detail::apply(detail::Op::acosh, {&x}); }
inline Array atanh(const Array& x) { return detail::apply(detail::Op::atanh, {&x}); }

inline Array add(const Array& x, const Array& y) { return detail::apply(detail::Op::add, {&x, &y}); }
inline Array subtract(const Array& x, const Array& y) { return detail::apply(detail::Op::subtract, {&x, &y}); }
inline Array multiply(const Array& x, const Array& y) { return detail::apply(detail::Op::multiply, {&x, &y}); }
inline Array divide(const Array& x, const Array& y) { return detail::apply(detail::Op::divide, {&x, &y}); }
inline Array floor_divide(const Array& x, const Array& y) { return detail::apply(detail::Op::floor_divide, {&x, &y}); }
inline Array remainder(const Array& x, const Array& y) { return detail::apply(detail::Op::remainder, {&x, &y}); }
inline Array maximum(const Array& x, const Array& y) { return detail::apply(detail::Op::maximum, {&x, &y}); }
inline Array minimum(const Array& x, const Array& y) { return detail::apply(detail::Op::minimum, {&x, &y}); }
inline Array equal(const Array& x, const Array& y) { return detail::apply(detail::Op::equal, {&x, &y}); }
inline Array not_equal(const Array& x, const Array& y) { return detail::apply(detail::Op::not_equal, {&x, &y}); }
inline Array less(const Array& x, const Array& y) { return detail::apply(detail::Op::less, {&x, &y}); }
inline Array less_equal(const Array& x, const Array& y) { return detail::apply(detail::Op::less_equal, {&x, &y}); }
inline Array bitwise_and(const Array& x, const Array& y) { return detail::apply(detail::Op::bitwise_and, {&x, &y}); }
inline Array bitwise_or(const Array& x, const Array& y) { return detail::apply(detail::Op::bitwise_or, {&x, &y}); }
inline Array bitwise_xor(const Array& x, const Array& y) { return detail::apply(detail::Op::bitwise_xor, {&x, &y}); }
inline Array logaddexp(const Array& x, const Array& y) { return detail::apply(detail::Op::logaddexp, {&x, &y}); }
inline Array atan2(const Array& x, const Array& y) { return detail::apply(detail::Op::atan2, {&x, &y}); }
inline Array hypot(const Array& x, const Array& y) { return detail::apply(detail::Op::hypot, {&x, &y}); }
inline Array copysign(const Array& x, const Array& y) { return detail::apply(detail::Op::copysign, {&x, &y}); }
inline Array nextafter(const Array& x, const Array& y) { return detail::apply(detail::Op::nextafter, {&x, &y}); }
inline Array bitwise_left_shift(const Array& x, const Array& y) { return detail::apply(detail::Op::left_shift, {&x, &y}); }
inline Array bitwise_right_shift(const Array& x, const Array& y) { return detail::apply(detail::Op::right_shift, {&x, &y}); }
inline Array greater(const Array& x, const Array& y) { return detail::apply(detail::Op::less, {&y, &x}, "greater"); }
inline Array greater_equal(const Array& x, const Array& y) { return detail::apply(detail::Op::less_equal, {&y, &x}, "greater_equal"); }

inline Array square(const Array& x) { return multiply(x, x); }
inline Array reciprocal(const Array& x) { return divide(1, x); }
inline Array logical_not(const Array& x) { return bitwise_invert(astype(x, boolean)); }
inline Array logical_and(const Array& x, const Array& y) { return bitwise_and(astype(x, boolean), astype(y, boolean)); }
inline Array logical_or(const Array& x, const Array& y) { return bitwise_or(astype(x, boolean), astype(y, boolean)); }
inline Array logical_xor(const Array& x, const Array& y) { return bitwise_xor(astype(x, boolean), astype(y, boolean)); }

inline Array operator+(const Array& x) { return positive(x); }
inline Array operator-(const Array& x) { return negative(x); }
inline Array operator~(const Array& x) { return bitwise_invert(x); }
inline Array operator!(const Array& x) { return logical_not(x); }
inline Array operator+(const Array& x, const Array& y) { return add(x, y); }
inline Array operator-(const Array& x, const Array& y) { return subtract(x, y); }
inline Array operator*(const Array& x, const Array& y) { return multiply(x, y); }
inline Array operator/(const Array& x, const Array& y) { return divide(x, y); }
inline Array operator%(const Array& x, const Array& y) { return remainder(x, y); }
inline Array operator==(const Array& x, const Array& y) { return equal(x, y); }
inline Array operator!=(const Array& x, const Array& y) { return not_equal(x, y); }
inline Array operator<(const Array& x, const Array& y) { return less(x, y); }
inline Array operator<=(const Array& x, const Array& y) { return less_equal(x, y); }
inline Array operator>(const Array& x, const Array& y) { return greater(x, y); }
inline Array operator>=(const Array& x, const Array& y) { return greater_equal(x, y); }
inline Array operator&(const Array& x, const Array& y) { return bitwise_and(x, y); }
inline Array operator|(const Array& x, const Array& y) { return bitwise_or(x, y); }
inline Array operator^(const Array& x, const Array& y) { return bitwise_xor(x, y); }
inline Array operator<<(const Array& x, const Array& y) { return bitwise_left_shift(x, y); }
inline Array operator>>(const Array& x, const Array& y) { return bitwise_right_shift(x, y); }
inline Array operator&&(const Array& x, const Array& y) { return logical_and(x, y); }
inline Array operator||(const Array& x, const Array& y) { return logical_or(x, y); }
// clang-format on

}  // namespace kiln
