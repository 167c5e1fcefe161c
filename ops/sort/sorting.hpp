// Sorting and searching. Equal elements keep their order, -0 equals 0, and NaN is above all numbers.
#pragma once

#include "../../compiler/kernels/order.hpp"
#include "../core/array.hpp"

namespace kiln {

KILN_INLINE Array sort(const Array& x, int axis = -1, Order order = Order::ascending);

/// The positions that sort `x`, as i64.
KILN_INLINE Array argsort(const Array& x, int axis = -1, Order order = Order::ascending);

struct TopK {
  Array values, indices;
};

/// The first `k` in this order: the largest, unless it is ascending.
KILN_INLINE TopK topk(const Array& x, Int k, int axis = -1, Order order = Order::descending);

/// Where each value would go in an ascending vector, as i64. If `sorted` has several rows, `values` has as many.
KILN_INLINE Array searchsorted(const Array& sorted, const Array& values, Side side = Side::left);

}  // namespace kiln
