// Medians and quantiles, which cost a sort of each row. Integers give f32, and no elements give NaN.
#pragma once

#include "../reduce/reductions.hpp"

namespace kiln {

/// Linear between the two nearest elements. The axes of `q` come first in the result. A `q` outside [0, 1] throws
/// ShapeError: a number at the call, and one in an array as a bad index does. NaN wins.
KILN_INLINE Array quantile(const Array& x, const Array& q, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array median(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);

// Of the elements that are not NaN.
KILN_INLINE Array nanquantile(const Array& x, const Array& q, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array nanmedian(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);

// Over all axes.
inline Array quantile(const Array& x, const Array& q, Dims dims) { return quantile(x, q, {}, dims); }
inline Array median(const Array& x, Dims dims) { return median(x, {}, dims); }
inline Array nanquantile(const Array& x, const Array& q, Dims dims) { return nanquantile(x, q, {}, dims); }
inline Array nanmedian(const Array& x, Dims dims) { return nanmedian(x, {}, dims); }

}  // namespace kiln
