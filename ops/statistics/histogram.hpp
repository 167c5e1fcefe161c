// Counting the elements of an array of any shape into bins. Counts are i64. With weights, which broadcast to the array,
// each bin has their sum, in the dtype that sum() gives.
#pragma once

#include <cstdint>

#include "../core/array.hpp"

namespace kiln {

/// How often each of 0 to length - 1 occurs. Any other integer spoils the result, as a bad index does.
KILN_INLINE Array bincount(const Array& indices, int64_t length);
KILN_INLINE Array bincount(const Array& indices, int64_t length, const Array& weights);

struct Histogram {
  Array counts;
  Array edges;  // one more than the bins; f32, unless the elements are f64
};

/// Equal bins, each with its lower edge, and the last with `high` too. NaN and what lies outside are not counted.
/// Integers are held against the edges as they were before they were rounded to f32.
KILN_INLINE Histogram histogram(const Array& x, int64_t bins, double low, double high);
KILN_INLINE Histogram histogram(const Array& x, int64_t bins, double low, double high, const Array& weights);

}  // namespace kiln
