#pragma once

#include <optional>

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/sort.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "../indexing/indexing.hpp"
#include "sorting.hpp"

namespace kiln {

namespace detail::sorting {

/// The first `k` along the axis, or all.
inline Array sorting_positions(std::string_view op, const Array& x, int axis, Order order,
                               std::optional<int64_t> k = {}) {
  require_real(op, x.dtype());
  const int at = resolve_axis(op, axis, x.shape());
  if (const int64_t kept = k.value_or(x.shape()[at]);
      kept > 0 && kept <= few_selected && x.size() > 0 && node_of(x).context()->target().gpu) {
    const Shape flat = around(x.shape(), at);
    const Array positions =
        call(argsort_routine(order), {reshaped(x, flat)}, {{Shape{flat[0], kept, flat[2]}, i64}})[0];
    return reshaped(positions, spliced(x.shape(), at, at + 1, {kept}));
  }
  const Array rows = swapaxes(x, at, -1);
  const int64_t n = rows.shape()[-1];
  const Shape shape = spliced(rows.shape(), x.ndim() - 1, x.ndim(), {k.value_or(n)});
  if (shape.elements() == 0) return swapaxes(scalar(0, i64, shape, &x), axis, -1);
  const int64_t lines = x.size() / n;
  const Array positions =
      call(argsort_routine(order), {reshaped(rows, {lines, n})}, {{Shape{lines, shape[-1]}, i64}})[0];
  return swapaxes(reshaped(positions, shape), axis, -1);
}

}  // namespace detail::sorting

KILN_INLINE Array sort(const Array& x, int axis, Order order) {
  return take_along_axis(x, detail::sorting::sorting_positions("sort", x, axis, order), axis);
}

KILN_INLINE Array argsort(const Array& x, int axis, Order order) {
  return detail::sorting::sorting_positions("argsort", x, axis, order);
}

KILN_INLINE TopK topk(const Array& x, Int k, int axis, Order order) {
  const int at = detail::resolve_axis("topk", axis, x.shape());
  if (k.value < 0 || k.value > x.shape()[at]) {
    throw ShapeError(
        detail::formatted("topk: cannot choose {} elements along axis {} of {}.", k.value, axis, x.shape()));
  }
  const Array indices = detail::sorting::sorting_positions("topk", x, at, order, k.value);
  return {take_along_axis(x, indices, at), indices};
}

KILN_INLINE Array searchsorted(const Array& sorted, const Array& values, Side side) {
  const Shape from = sorted.shape(), shape = values.shape();
  if (from.size() == 0) throw ShapeError("searchsorted: the sorted array has no axis to search.");
  const Shape rows = detail::sub_shape(from, 0, from.size() - 1);
  if (rows.size() > 0 && (shape.size() != from.size() || detail::sub_shape(shape, 0, rows.size()) != rows)) {
    throw ShapeError(
        detail::formatted("searchsorted: values of {} do not fit {}: all axes but the last must agree.", shape, from));
  }
  const DType dtype = detail::common_dtype("searchsorted", std::array{&sorted, &values});
  detail::require_real("searchsorted", dtype);
  if (sorted.size() == 0 || values.size() == 0) return detail::scalar(0, i64, shape, &sorted);
  const Shape flat{rows.elements(), values.size() / rows.elements()};
  const auto search = [&](const Array& keys, Side from_side) {
    const Arrays inputs{detail::reshaped(astype(sorted, keys.dtype()), {flat[0], from[-1]}),
                        detail::reshaped(keys, flat)};
    return detail::reshaped(detail::call(detail::searchsorted_routine(from_side), inputs, {{flat, i64}})[0], shape);
  };
  const DType own = sorted.dtype() == boolean ? dtype : sorted.dtype();
  const auto& weak = values.detail_weak();
  if (detail::fit_of(sorted, dtype) == detail::Fit::exact &&
      detail::fit_of(values, weak ? own : dtype) <= detail::Fit::rounded)
    return search(detail::conform("searchsorted", values, dtype, shape, &sorted), side);

  // No dtype holds both. A value goes beside its neighbour in that of `sorted`, on the side on which it lies.
  const Array keys = astype(weak ? detail::weak_array(detail::neighbour(*weak, own)) : values, own);
  const Array places =
      where(side == Side::left ? keys < values : !(keys > values), search(keys, Side::right), search(keys, Side::left));
  return is_integer(own) ? where(values != values, from[-1], places) : places;
}

}  // namespace kiln
