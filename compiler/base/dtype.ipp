#pragma once

#include <algorithm>
#include <ostream>

#include "dtype.hpp"
#include "error.hpp"
#include "format.hpp"

namespace kiln {

KILN_INLINE std::ostream& operator<<(std::ostream& out, DType type) { return out << name_of(type); }

KILN_INLINE void detail::require_real(std::string_view op, DType type) {
  if (is_complex(type))
    throw TypeError(detail::formatted("{}: not defined for {}. Take real(), imag() or abs().", op, type));
}

KILN_INLINE DType detail::promote(std::string_view op, DType a, DType b) {
  if (a == b) return a;
  const auto [low, high] = std::minmax(a, b);
  if (low == f64 && high == complex64) return complex128;
  if (low == f16 && high == bf16) return f32;
  if (!is_signed_integer(low) || !is_unsigned_integer(high)) return high;
  if (high == u64) {
    throw TypeError(detail::formatted("{}: no integer type holds both {} and {}. Cast one with astype.", op, a, b));
  }
  return integer_of(std::max(size_of(low), 2 * size_of(high)), true);
}

}  // namespace kiln
