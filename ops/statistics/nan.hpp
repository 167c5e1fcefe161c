// Reductions that leave NaN out, which then has a gradient of 0. Where all are NaN, a sum is 0, a product 1, and the
// others NaN.
#pragma once

#include "../reduce/reductions.hpp"

namespace kiln {

KILN_INLINE Array nansum(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array nanprod(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array nanmean(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array nanmin(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array nanmax(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);

// NaN unless there are more numbers than `correction`.
KILN_INLINE Array nanvar(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop, double correction = 0);
KILN_INLINE Array nanstd(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop, double correction = 0);

// Where all are NaN there is no place, which spoils the result as a bad index does.
KILN_INLINE Array nanargmin(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array nanargmax(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);

// Over all axes.
inline Array nansum(const Array& x, Dims dims) { return nansum(x, {}, dims); }
inline Array nanprod(const Array& x, Dims dims) { return nanprod(x, {}, dims); }
inline Array nanmean(const Array& x, Dims dims) { return nanmean(x, {}, dims); }
inline Array nanmin(const Array& x, Dims dims) { return nanmin(x, {}, dims); }
inline Array nanmax(const Array& x, Dims dims) { return nanmax(x, {}, dims); }
inline Array nanvar(const Array& x, Dims dims) { return nanvar(x, {}, dims); }
inline Array nanstd(const Array& x, Dims dims) { return nanstd(x, {}, dims); }
inline Array nanargmin(const Array& x, Dims dims) { return nanargmin(x, {}, dims); }
inline Array nanargmax(const Array& x, Dims dims) { return nanargmax(x, {}, dims); }

}  // namespace kiln
