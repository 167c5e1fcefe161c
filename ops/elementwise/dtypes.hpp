// What the array API standard asks about dtypes, and one dtype's bits as another's.
#pragma once

#include <cstdint>
#include <string_view>

#include "../core/array.hpp"

namespace kiln {

/// The dtype of `+`.
KILN_INLINE DType result_type(DType a, DType b);
KILN_INLINE DType result_type(const Arrays& arrays_and_numbers);

/// Whether `to` holds every value of `from` exactly.
KILN_INLINE bool can_cast(DType from, DType to);

/// `kind` is "bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating" or
/// "numeric".
KILN_INLINE bool isdtype(DType dtype, std::string_view kind);

struct FloatInfo {
  int bits;
  double eps;  // from 1 to the next float
  double max, min, smallest_normal;
  DType dtype;
};
KILN_INLINE FloatInfo finfo(DType dtype);

struct IntegerInfo {
  int bits;
  uint64_t max;
  int64_t min;
  DType dtype;
};
KILN_INLINE IntegerInfo iinfo(DType dtype);

/// The same bytes as another dtype, as NumPy's view(): if that has another size, the last axis grows or shrinks, and
/// low bytes come first. Neither is boolean. A NaN of 16 bits may become another NaN. It has no gradient.
KILN_INLINE Array bitcast(const Array& x, DType dtype);

}  // namespace kiln
