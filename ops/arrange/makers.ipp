#pragma once

#include <algorithm>
#include <cmath>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/elementwise.hpp"
#include "makers.hpp"
#include "rearrange.hpp"

namespace kiln {

namespace detail {

KILN_INLINE Array filled_like(std::string_view op, const Array& like, Constant value, std::optional<DType> dtype) {
  return number_as(op, value, dtype.value_or(like.dtype()), like.shape(), &like);
}

// The arithmetic is unsigned, since stop - start may not fit in 63 bits.
KILN_INLINE Array whole_steps(Int from, Int to, Int by, DType dtype) {
  const int64_t start = exactly("arange", from), stop = exactly("arange", to), step = exactly("arange", by);
  if (step == 0) throw ShapeError("arange: the step cannot be 0.");
  const auto first = static_cast<uint64_t>(start), end = static_cast<uint64_t>(stop),
             stride = static_cast<uint64_t>(step);
  if (step > 0 ? stop <= start : stop >= start) return zeros({0}, dtype);
  const uint64_t steps = step > 0 ? (end - first - 1) / stride : (first - end - 1) / (0 - stride);
  const Shape shape{steps + 1};
  check_shape("arange", shape);
  for (const int64_t value : {start, static_cast<int64_t>(first + steps * stride)})
    bits_as("arange", Constant(value), dtype);
  return astype(iota(shape, i64) * step + start, dtype);
}

KILN_INLINE Array real_steps(double start, double stop, double step, double count, DType dtype) {
  if (!std::isfinite(count) || count > static_cast<double>(max_elements)) {
    throw ShapeError(formatted("arange: cannot go from {} to {} in steps of {}.", start, stop, step));
  }
  if (!is_float(dtype))
    throw TypeError(formatted("arange: the bounds or the step are floats, which {} cannot hold.", dtype));
  const Shape shape{static_cast<int64_t>(std::max(std::ceil(count), 0.0))};
  if (shape[0] == 0) return zeros(shape, dtype);
  for (const double value : {start, start + static_cast<double>(shape[0] - 1) * step})
    bits_as("arange", Constant(value), dtype);
  return astype(fma(iota(shape, dtype == f64 ? f64 : f32), step, start), dtype);
}

}  // namespace detail

KILN_INLINE Array linspace(double start, double stop, Int count, DType dtype) {
  const Shape shape{count};
  detail::check_shape("linspace", shape);
  if (!is_float(dtype)) throw TypeError(detail::formatted("linspace: the dtype must be a float, not {}.", dtype));
  if (count.value <= 1) return detail::filled("linspace", shape, detail::Constant(start), dtype);
  for (const double end : {start, stop}) detail::bits_as("linspace", detail::Constant(end), dtype);
  const auto last = static_cast<double>(count.value - 1);
  const double step = last > 1 ? stop / last - start / last : 0;  // from end to end, it could overflow
  const DType wide = dtype == f64 ? f64 : f32;
  // Each half is measured from its own end.
  const Array place = detail::iota(shape, i64), low = place < count.value / 2;
  const Array steps = astype(where(low, place, place - (count.value - 1)), wide);
  return astype(fma(steps, step, where(low, array(start, wide), stop)), dtype);
}

KILN_INLINE Array eye(Int rows, Int columns, Int diagonal, DType dtype) {
  const Shape shape{rows, columns};
  detail::check_shape("eye", shape);
  return astype(detail::diagonal_numbers(shape) == diagonal.value, dtype);
}

KILN_INLINE Arrays meshgrid(const Arrays& vectors, Indexing indexing) {
  const bool swapped = indexing == Indexing::xy && vectors.size() > 1;
  const auto axis_of = [&](size_t k) { return swapped && k < 2 ? 1 - k : k; };
  Shape shape;
  for (size_t axis = 0; axis < vectors.size(); ++axis) {
    const Array& along = vectors[axis_of(axis)];
    if (along.ndim() != 1) throw ShapeError(detail::formatted("meshgrid: {} is not a vector.", along.shape()));
    shape.push_back(along.size());
  }
  detail::check_shape("meshgrid", shape);
  Arrays grids;
  for (size_t k = 0; k < vectors.size(); ++k) {
    detail::Strides strides{};
    strides[axis_of(k)] = 1;
    grids.push_back(detail::view(vectors[k], shape, strides));
  }
  return grids;
}

}  // namespace kiln
