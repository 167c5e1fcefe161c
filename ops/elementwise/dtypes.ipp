#pragma once

#include <cmath>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "dtypes.hpp"
#include "elementwise.hpp"
#include "numbers.hpp"

namespace kiln {

namespace detail::bit_casting {

inline DType word_of(DType dtype) { return integer_of(size_of(dtype), false); }

/// To a dtype of the same size.
inline Array as(DType dtype, const Array& x) { return x.dtype() == dtype ? x : map(Op::bitcast, dtype, {&x, 1}); }

inline Array split_words(const Array& words, DType narrow) {
  const Shape shape{words.size(), size_of(words.dtype()) / size_of(narrow)};
  const Array shifts = iota({shape[1]}, words.dtype()) * (8 * size_of(narrow));
  return astype(reshaped(words, {shape[0], 1}) >> shifts, narrow);
}

inline Array joined_words(const Array& words, DType wide) {
  const int bytes = size_of(words.dtype()), count = size_of(wide) / bytes;
  const auto part = [&](int k) { return astype(view(words, {words.size() / count}, Strides{count}, k), wide); };
  Array joined = part(0);
  for (int k = 1; k < count; ++k) joined = joined | part(k) << 8 * bytes * k;
  return joined;
}

}  // namespace detail::bit_casting

KILN_INLINE DType result_type(DType a, DType b) { return detail::promote("result_type", a, b); }

KILN_INLINE DType result_type(const Arrays& arrays_and_numbers) {
  if (arrays_and_numbers.empty()) throw TypeError("result_type: there are no arrays to promote.");
  std::vector<const Array*> operands;
  for (const Array& operand : arrays_and_numbers) operands.push_back(&operand);
  return detail::common_dtype("result_type", operands);
}

KILN_INLINE bool can_cast(DType from, DType to) {
  if (from == boolean || to == boolean) return from == boolean;
  if (!is_integer(from)) return result_type(from, to) == to;
  return is_integer(to) ? !detail::narrows(from, to)
                        : detail::digits_of(from) <= detail::digits_of(detail::part_of(to));
}

KILN_INLINE bool isdtype(DType dtype, std::string_view kind) {
  if (kind == "bool") return dtype == boolean;
  if (kind == "signed integer") return is_signed_integer(dtype);
  if (kind == "unsigned integer") return is_unsigned_integer(dtype);
  if (kind == "integral") return is_integer(dtype);
  if (kind == "real floating") return is_float(dtype);
  if (kind == "complex floating") return is_complex(dtype);
  if (kind == "numeric") return dtype != boolean;
  throw TypeError(
      detail::formatted(R"(isdtype: {:?} is no kind of dtype. Use "bool", "signed integer", "unsigned integer", )"
                        R"("integral", "real floating", "complex floating" or "numeric".)",
                        kind));
}

KILN_INLINE FloatInfo finfo(DType dtype) {
  dtype = detail::part_of(dtype);
  if (!is_float(dtype)) throw TypeError(detail::formatted("finfo: {} is not a float.", dtype));
  const double eps = std::ldexp(2.0, -detail::digits_of(dtype)), least = detail::least_normal_of(dtype);
  const double most = (2 - eps) * (2 / least);
  return {8 * size_of(dtype), eps, most, -most, least, dtype};
}

KILN_INLINE IntegerInfo iinfo(DType dtype) {
  if (!is_integer(dtype)) throw TypeError(detail::formatted("iinfo: {} is not an integer.", dtype));
  const uint64_t most = UINT64_MAX >> (64 - detail::digits_of(dtype));
  return {8 * size_of(dtype), most, is_signed_integer(dtype) ? -static_cast<int64_t>(most) - 1 : 0, dtype};
}

KILN_INLINE Array bitcast(const Array& x, DType dtype) {
  using namespace detail;
  using namespace detail::bit_casting;
  for (const DType type : {x.dtype(), dtype}) {
    if (!is_integer(type) && !is_float(type))
      throw TypeError(detail::formatted("bitcast: it takes integers and real floats, not {}.", type));
  }
  const Array source = stop_gradient(typed(x));
  const int from = size_of(x.dtype()), to = size_of(dtype);
  if (from == to) return as(dtype, source);
  Shape shape = x.shape();
  if (shape.size() == 0 || shape[-1] * from % to != 0) {
    throw ShapeError(detail::formatted("bitcast: {} {} has no last axis whose bytes make whole elements of {}.",
                                       x.dtype(), shape, dtype));
  }
  shape[-1] = shape[-1] * from / to;
  check_shape("bitcast", shape);
  const Array words = as(word_of(x.dtype()), source);
  return as(dtype, reshaped((from > to ? split_words : joined_words)(words, word_of(dtype)), shape));
}

}  // namespace kiln
