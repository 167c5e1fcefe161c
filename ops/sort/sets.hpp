// Arrays as sets. Elements are the same if they compare equal: -0 is 0, and each NaN is unlike every other.
#pragma once

#include "../core/array.hpp"

namespace kiln {

struct UniqueCounts {
  Array values, counts;
};
struct UniqueInverse {
  Array values, inverse_indices;
};
struct UniqueAll {
  Array values;           // an ascending vector
  Array indices;          // where each first stands in the flattened array
  Array inverse_indices;  // in the array's shape: each element's place among the values
  Array counts;
};

// The number of values shapes the results, so these evaluate and wait. Places and counts are i64.
KILN_INLINE Array unique_values(const Array& x);
KILN_INLINE UniqueCounts unique_counts(const Array& x);
KILN_INLINE UniqueInverse unique_inverse(const Array& x);
KILN_INLINE UniqueAll unique_all(const Array& x);

/// For each element of `x`, whether one of `among` equals it. It costs a sort of `among`, and a search for each.
KILN_INLINE Array isin(const Array& x, const Array& among);

}  // namespace kiln
