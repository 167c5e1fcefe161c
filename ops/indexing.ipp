#pragma once

#include "../compiler/graph/format.hpp"
#include "../compiler/kernels/cumulative.hpp"
#include "../compiler/kernels/scatter.hpp"
#include "elementwise.hpp"
#include "grad/cotangent.hpp"
#include "grad/rule.hpp"
#include "indexing.hpp"
#include "primitives.hpp"
#include "views.hpp"

namespace kiln {

namespace detail {

namespace gathering {

/// Each element is its position on the middle axis.
inline Array middle_positions(const Shape& shape) { return view(iota({shape[1]}, i64), shape, Strides{0, 1, 0}); }

inline Arrays gather_derivative(const Backward& step) {
  if (step.wanted[0]) step.sums[0]->add_scatter({shape_of(step.inputs[0]), step.inputs[1], step.cotangent()});
  return {};
}

/// Of several updates for one place, only the last has any effect.
inline Arrays assign_derivative(const Backward& step) {
  const Array &indices = step.inputs[1], &updates = step.inputs[2];
  Arrays grads(3);
  if (step.wanted[0])
    grads[0] = scatter_along(ScatterMode::assign, step.cotangent(), indices, constant_like(updates, 0));
  if (!step.wanted[2]) return grads;
  const Shape& each = shape_of(indices);
  const Array turns = middle_positions(each);
  const Array last = scatter_along(ScatterMode::assign, scalar(0, i64, {each[0], shape_of(step.inputs[0])[1], each[2]}),
                                   indices, turns);
  grads[2] = where(gather_along(last, indices) == turns, gather_along(step.cotangent(), indices), 0);
  return grads;
}

inline Arrays add_derivative(const Backward& step) {
  return {step.cotangent(), Array(), step.wanted[2] ? gather_along(step.cotangent(), step.inputs[1]) : Array()};
}

}  // namespace gathering

KILN_INLINE Array as_indices(std::string_view op, const Array& indices, int64_t axis_size) {
  if (!is_integer(indices.dtype()))
    throw TypeError(fmt::format("{}: indices must be integers, but these are {}.", op, indices.dtype()));
  if (axis_size == 0 && indices.size() > 0)
    throw ShapeError(fmt::format("{}: an axis of size 0 has no element to index.", op));
  return astype(indices.dtype() == u64 ? minimum(indices, INT64_MAX) : indices, i64);
}

KILN_INLINE Array assignable(std::string_view op, const Array& target, const Shape& shape, Array value) {
  if (is_float(value.dtype()) && !is_float(target.dtype())) {
    throw TypeError(fmt::format("{}: cannot write {} into an array of {}. Cast with astype() first.", op, value.dtype(),
                                target.dtype()));
  }
  while (value.ndim() > shape.size() && value.shape()[0] == 1)
    value = reshaped(value, sub_shape(value.shape(), 1, value.ndim()));
  return conform(op, value, target.dtype(), shape, &target);
}

KILN_INLINE Array wrapped(const Array& indices, int64_t size) {
  return map(Op::wrap_index, i64,
             std::array{indices, scalar(static_cast<uint64_t>(size), i64, shape_of(indices), &indices)});
}

KILN_INLINE Array gather_along(const Array& x, const Array& indices) {
  const Shape& from = shape_of(x);
  const Shape shape{from[0], shape_of(indices)[1], from[2]};
  Array positions = wrapped(broadcast_to(indices, shape), from[1]) * from[2];
  if (from[0] > 1 || from[2] > 1)
    positions = positions + view(iota(from, i64), shape, Strides{from[1] * from[2], 0, 1});
  return with_derivative(gather(x, positions), {x, indices}, gathering::gather_derivative);
}

KILN_INLINE Array scatter_along(ScatterMode mode, const Array& base, const Array& indices, const Array& updates) {
  if (updates.size() == 0) return base;
  const Arrays inputs{base, indices, updates};
  return with_derivative(call(scatter_routine(mode), inputs, {{shape_of(base), base.dtype()}})[0], inputs,
                         mode == ScatterMode::add ? gathering::add_derivative : gathering::assign_derivative);
}

KILN_INLINE Array true_positions(const Array& mask) {
  const int64_t size = mask.size();
  if (size == 0) return scalar(0, i64, {0}, &mask);
  const Shape flat{1, size, 1};
  const Array chosen = reshaped(mask, flat);
  const Array counts = call(cumulative_routine(Cumulative::sum, false), {astype(chosen, i64)}, {{flat, i64}})[0];
  const auto count = view(counts, {}, Layout(size - 1)).item<int64_t>();
  // The others go to places of their own behind these.
  const Array own = iota(flat, i64);
  const Array sorted = scatter_along(ScatterMode::assign, own, where(chosen, counts - 1, own - counts + count), own);
  return view(sorted, {count}, Layout::identity(count));
}

}  // namespace detail

KILN_INLINE Array take(const Array& x, const Array& indices, int axis) {
  const Shape& from = detail::shape_of(x);
  const int at = detail::resolve_axis("take", axis, from);
  const Shape shape = detail::spliced(from, at, at + 1, indices.shape());
  detail::check_shape("take", shape);
  const Array list = detail::reshaped(detail::as_indices("take", indices, from[at]), {1, indices.size(), 1});
  return detail::reshaped(detail::gather_along(detail::reshaped(x, detail::around(from, at)), list), shape);
}

KILN_INLINE Array take_along_axis(const Array& x, const Array& indices, int axis) {
  const Shape &from = detail::shape_of(x), &given = detail::shape_of(indices);
  const int at = detail::resolve_axis("take_along_axis", axis, from);
  bool fits = given.size() == from.size();
  Shape source = from;
  for (int k = 0; fits && k < from.size(); ++k) {
    if (k != at && from[k] == 1) source[k] = given[k];
    fits = k == at || given[k] == 1 || given[k] == source[k];
  }
  if (!fits) {
    throw ShapeError(fmt::format("take_along_axis: indices of {} do not fit {}: all axes but {} must broadcast.", given,
                                 from, axis));
  }
  const Shape shape = detail::spliced(source, at, at + 1, {given[at]});
  const auto flattened = [&](const Array& a, const Shape& to) {
    return detail::reshaped(broadcast_to(a, to), detail::around(to, at));
  };
  return detail::reshaped(
      detail::gather_along(flattened(x, source),
                           flattened(detail::as_indices("take_along_axis", indices, from[at]), shape)),
      shape);
}

KILN_INLINE Array one_hot(const Array& indices, int64_t classes, DType dtype) {
  Shape shape = indices.shape();
  shape.push_back(classes);
  detail::check_shape("one_hot", shape);
  const Shape flat{indices.size(), classes, 1};
  const Array each = detail::view(detail::as_indices("one_hot", indices, classes), flat, detail::Strides{1, 0, 0});
  return detail::reshaped(astype(detail::wrapped(each, classes) == detail::gathering::middle_positions(flat), dtype),
                          shape);
}

}  // namespace kiln
