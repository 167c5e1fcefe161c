// Conversions between dtypes on the host, with the same results as astype on a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "dtype.hpp"
#include "linkage.hpp"

namespace kiln::detail {

/// Integers wrap; a float saturates as an integer, where NaN becomes 0; floats round to nearest, ties to even. Gives
/// whether all were within the range of `to`: nothing wrapped, saturated, or became infinite. Both dtypes are real.
KILN_INLINE bool convert(DType from, const void* source, DType to, void* target, size_t count);

/// The same, but throws TypeError, naming `op`, for an element that is not. This takes complex numbers too, but
/// never drops their imaginary parts.
KILN_INLINE void convert_within_range(std::string_view op, DType from, const void* source, DType to, void* target,
                                      size_t count);

/// One element, in the low bytes of a word, as it would lie in memory. Of a complex `to`, the real part.
inline uint64_t convert_bits(DType from, uint64_t bits, DType to) {
  uint64_t result = 0;
  convert(from, &bits, part_of(to), &result, 1);
  return result;
}

/// The type in which kernels hold a dtype: 32 bits at least.
constexpr DType register_dtype(DType type) {
  if (size_of(type) >= 4) return type;
  return is_float(type) ? f32 : is_unsigned_integer(type) ? u32 : i32;
}

}  // namespace kiln::detail
