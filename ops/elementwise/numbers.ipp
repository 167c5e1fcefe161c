#pragma once

#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

#include "../../compiler/base/convert.hpp"
#include "../core/primitives.hpp"
#include "elementwise.hpp"
#include "numbers.hpp"

namespace kiln::detail {

namespace fitting {

inline Constant constant_of(DType dtype, uint64_t bits) {
  Constant number(0);
  number.dtype = is_float(dtype) ? f64 : is_signed_integer(dtype) ? i64 : u64;
  number.bits = convert_bits(dtype, bits, number.dtype);
  return number;
}

/// What as_double() rounds away.
inline int64_t lost_in_double(Constant number) {
  if (number.dtype == f64) return 0;
  const double nearby = as_double(number);
  const uint64_t size = std::abs(nearby) == 0x1p64 ? 0 : static_cast<uint64_t>(std::abs(nearby));
  return static_cast<int64_t>(nearby < 0 ? number.bits + size : number.bits - size);
}

}  // namespace fitting

KILN_INLINE double as_double(Constant number) {
  if (number.dtype == f64) return std::bit_cast<double>(number.bits);
  require_real("a real parameter", number.dtype);
  return number.dtype == i64 ? static_cast<double>(static_cast<int64_t>(number.bits))
                             : static_cast<double>(number.bits);
}

KILN_INLINE Array weak_array(Constant number) {
  if (number.dtype == f64) return as_double(number);
  return number.dtype == i64 ? Array(static_cast<int64_t>(number.bits)) : Array(number.bits);
}

KILN_INLINE std::partial_ordering compare(Constant a, Constant b) {
  const std::partial_ordering roughly = as_double(a) <=> as_double(b);
  return std::is_eq(roughly) ? fitting::lost_in_double(a) <=> fitting::lost_in_double(b) : roughly;
}

KILN_INLINE Constant neighbour(Constant number, DType dtype) {
  uint64_t bits = 0;
  // From a double, an integer saturates where it would wrap.
  if (!convert(number.dtype, &number.bits, dtype, &bits, 1))
    bits = convert_bits(f64, std::bit_cast<uint64_t>(as_double(number)), dtype);
  return fitting::constant_of(dtype, bits);
}

KILN_INLINE Fit fit_of(Constant number, DType dtype) {
  const double value = as_double(number), size = std::abs(value);
  if (dtype == f32 && size <= 0x1p23 && (size >= FLT_MIN || size == 0))  // the usual case, in short
    return static_cast<float>(value) == value ? Fit::exact : Fit::rounded;
  const Constant nearby = neighbour(number, dtype);
  if (std::is_eq(compare(nearby, number)) || (is_float(dtype) && std::isnan(value))) return Fit::exact;
  if (!is_float(dtype) || size < least_normal_of(dtype) || std::isinf(as_double(nearby))) return Fit::out_of_range;
  return number.dtype == f64 ? Fit::rounded : Fit::too_many_digits;
}

KILN_INLINE Fit fit_of(const Array& operand, DType dtype) {
  using namespace fitting;
  if (const auto& weak = operand.detail_weak()) return fit_of(*weak, dtype);
  const Node& made = node_of(operand);
  if (!is_integer(made.dtype()) || !is_float(dtype) || digits_of(made.dtype()) <= digits_of(dtype)) return Fit::exact;
  const bool known_to_fit = made.kind() == Kind::iota ? made.size() <= int64_t{1} << digits_of(dtype)
                            : made.kind() == Kind::scalar
                                ? fit_of(constant_of(made.dtype(), made.bits), dtype) == Fit::exact
                                : false;
  return known_to_fit ? Fit::exact : Fit::too_many_digits;
}

KILN_INLINE bool narrows(DType from, DType to) {
  if (from == to || from == boolean || to == boolean) return false;
  if (is_float(from)) return to < from;  // the floats stand in the order of their ranges
  return size_of(to) <= size_of(from) || (is_signed_integer(from) && is_unsigned_integer(to));
}

KILN_INLINE Array within_range(const char* op, const Array& value, DType dtype) {
  const DType from = value.dtype();
  if (value.detail_weak() || !is_integer(from) || !is_integer(dtype) || !narrows(from, dtype)) return value;
  const Shape& shape = shape_of(value);
  if (const Node& made = node_of(value); made.kind() == Kind::scalar)
    return scalar(bits_as(op, fitting::constant_of(from, made.bits), dtype), dtype, shape, &value);
  const auto end = [&](double side) { return weak_array(neighbour(Constant(side * INFINITY), dtype)); };
  // Checked as an index into one element, 0 passes, and any other number is reported and becomes 0.
  const Array misfit = astype(where(value < end(-1) || value > end(1), value, 0), i64);
  const Array zero = map(Op::check_index, i64,
                         std::array{misfit, constant_like(misfit, 1), check_node({op, 1, from, dtype}, shape, value)});
  return astype(value, dtype) | astype(zero, dtype);
}

KILN_INLINE DType working_dtype(const Array& a, const Array& b, DType dtype) {
  return is_half(dtype) && (fit_of(a, dtype) != Fit::exact || fit_of(b, dtype) != Fit::exact) ? f32 : dtype;
}

}  // namespace kiln::detail
