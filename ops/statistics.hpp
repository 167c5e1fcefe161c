// Spreads, norms, running totals and comparisons of whole arrays.
#pragma once

#include <optional>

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

// With no axis, of the flattened array. Booleans and integers give 64 bits.
KILN_INLINE Array cumsum(const Array& x, std::optional<int> axis = {});
KILN_INLINE Array cumprod(const Array& x, std::optional<int> axis = {});

/// Each element less the one before it, `times` over.
KILN_INLINE Array diff(const Array& x, Int times = 1, int axis = -1);

struct Tolerance {
  double rtol = 1e-5, atol = 1e-8;
  bool equal_nan = false;
};

/// Where |x - y| <= atol + rtol * |y|. An infinity is close only to itself.
KILN_INLINE Array isclose(const Array& x, const Array& y, Tolerance tolerance = {});

// These evaluate and wait.
KILN_INLINE bool allclose(const Array& x, const Array& y, Tolerance tolerance = {});
KILN_INLINE bool array_equal(const Array& x, const Array& y);

}  // namespace kiln
