// Spreads, norms and counts.
#pragma once

#include <string_view>

#include "reductions.hpp"

namespace kiln {

/// The sum of squared deviations, over their number less `correction`: 0 as in NumPy, or 1 as in PyTorch.
KILN_INLINE Array var(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop, double correction = 0);

/// Its square root. Write kiln::std(x): alone, the name is a namespace's.
KILN_INLINE Array std(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop, double correction = 0);

/// Of the elements as one vector. `order` may be any number, 0 and the infinities included.
KILN_INLINE Array norm(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop, double order = 2);

KILN_INLINE Array count_nonzero(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);

// Over all axes.
inline Array var(const Array& x, Dims dims) { return var(x, {}, dims); }
inline Array std(const Array& x, Dims dims) { return kiln::std(x, {}, dims); }
inline Array norm(const Array& x, Dims dims) { return norm(x, {}, dims); }
inline Array count_nonzero(const Array& x, Dims dims) { return count_nonzero(x, {}, dims); }

namespace detail {

/// Floats with the same spread. Integers are counted from their least, if f32 cannot tell them all apart.
KILN_INLINE Array spread_alike(std::string_view op, const Array& x, const Axes& axes);

/// How far f32 or f64 numbers lie from their mean, in a unit that keeps their squares in range. The axes are kept.
struct Deviations {
  /// Numbers below `least` are not scaled up further than it would be.
  KILN_INLINE Deviations(std::string_view op, const Array& x, const Axes& axes, double least = 0);

  Array mean;
  Array scale;    // a power of two, which is 1 for ordinary numbers
  Array error;    // what rounding took from the mean, times scale
  Array each;     // (x - mean) * scale
  Array squares;  // the sum of their squares
  int64_t count;
};

}  // namespace detail
}  // namespace kiln
