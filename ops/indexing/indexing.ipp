#pragma once

#include <algorithm>
#include <iterator>

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/cumulative.hpp"
#include "../../compiler/kernels/scatter.hpp"
#include "../core/composed.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "indexing.hpp"
#include "scatter_derivative.hpp"

namespace kiln {

namespace detail {

namespace gathering {

/// Each element is its position on the middle axis.
inline Array middle_positions(const Shape& shape) { return view(iota({shape[1]}, i64), shape, Strides{0, 1, 0}); }

/// Calls of the very same routine share a recipe. These are never destroyed, since globals may outlive them.
inline std::shared_ptr<const Routine> scatter(ScatterKind kind) {
  constexpr size_t modes = static_cast<size_t>(ScatterMode::minimum) + 1;
  static const auto& each = *[] {
    auto* const made = new std::array<std::shared_ptr<const Routine>, 4 * modes>;
    for (size_t k = 0; k < made->size(); ++k)
      (*made)[k] = scatter_routine({static_cast<ScatterMode>(k / 4), (k & 2) != 0, (k & 1) != 0});
    return made;
  }();
  return each[4 * static_cast<size_t>(kind.mode) + (kind.onto_zeros ? 2 : 0) + (kind.ordered ? 1 : 0)];
}

inline Arrays order_of(const Array& indices, int64_t n) {
  static const auto& routine = *new std::shared_ptr(index_order_routine());
  const Shape& shape = shape_of(indices);
  return call(routine, {indices}, {{{shape[0], shape[2], shape[1]}, u64}, {{shape[0], shape[2], n + 1}, i64}});
}

/// Whether a sum needs no launch to store its base first.
inline bool adds_onto_zeros(ScatterMode mode, const Array& base, const Array& updates) {
  return mode == ScatterMode::add && is_constant(base, 0) && is_dense_scatter(base.size(), updates.size()) &&
         node_of(base).context()->target().gpu;
}

inline Arrays gather_derivative(const char* op, const Backward& back) {
  if (back.wanted[0]) back.sums[0]->add_scatter({op, shape_of(back.inputs[0]), back.inputs[1], back.cotangent()});
  return {};
}

}  // namespace gathering

KILN_INLINE Array as_indices(std::string_view op, const Array& indices, int64_t axis_size) {
  if (!is_integer(indices.dtype()))
    throw TypeError(formatted("{}: indices must be integers, but these are {}.", op, indices.dtype()));
  if (axis_size == 0 && indices.size() > 0)
    throw ShapeError(formatted("{}: an axis of size 0 has no element to index.", op));
  return astype(indices.dtype() == u64 ? minimum(indices, INT64_MAX) : indices, i64);
}

KILN_INLINE Array as_places(std::string_view op, const Array& indices, int64_t axis_size) {
  const bool as_is = indices.dtype() == i32 && !indices.detail_weak() && axis_size > 0;
  return as_is ? indices : as_indices(op, indices, axis_size);
}

KILN_INLINE Array assignable(const char* op, const Array& target, const Shape& shape, Array value) {
  if (is_float(value.dtype()) && !is_inexact(target.dtype())) {
    throw TypeError(formatted("{}: cannot write {} into an array of {}. Cast with astype() first.", op, value.dtype(),
                              target.dtype()));
  }
  if (is_complex(value.dtype()) && !is_complex(target.dtype())) {
    throw TypeError(formatted("{}: cannot write {} into an array of {}. Take real(), imag() or abs().", op,
                              value.dtype(), target.dtype()));
  }
  while (value.ndim() > shape.size() && value.shape()[0] == 1)
    value = reshaped(value, sub_shape(value.shape(), 1, value.ndim()));
  return conform(op, within_range(op, value, target.dtype()), target.dtype(), shape, &target);
}

KILN_INLINE Array wrapped(const char* op, const Array& indices, int64_t size, Negatives negatives) {
  const Shape& shape = shape_of(indices);
  return map(negatives == Negatives::wrap ? Op::wrap_index : Op::check_index, i64,
             std::array{indices, scalar(static_cast<uint64_t>(size), i64, shape, &indices),
                        check_node({op, size}, shape, indices)});
}

KILN_INLINE Array gather_along(const char* op, const Array& x, const Array& indices) {
  const Shape& from = shape_of(x);
  const Shape shape{from[0], shape_of(indices)[1], from[2]};
  Array positions = wrapped(op, broadcast_to(astype(indices, i64), shape), from[1]) * from[2];
  if (from[0] > 1 || from[2] > 1)
    positions = positions + view(iota(from, i64), shape, Strides{from[1] * from[2], 0, 1});
  return with_derivative(gather(x, positions), {x, indices},
                         [op](const Backward& back) { return gathering::gather_derivative(op, back); });
}

KILN_INLINE Array scatter_along(const char* op, ScatterMode mode, const Array& base, const Array& indices,
                                const Array& updates) {
  if (updates.size() == 0) return base;
  if (is_complex(base.dtype()) && (mode == ScatterMode::assign || mode == ScatterMode::add)) {
    return from_parts(scatter_along(op, mode, base.real(), indices, updates.real()),
                      scatter_along(op, mode, base.imag(), indices, updates.imag()));
  }
  const ArrayType type{shape_of(base), base.dtype()};
  const int64_t n = shape_of(base)[1];
  ScatterKind kind{mode, gathering::adds_onto_zeros(mode, base, updates)};
  Scratch<Array> inputs{base, indices, updates};
  const auto bound = std::ranges::find_if(inputs, [](const Array& input) { return !node_of(input).loose; });
  const Target& target = node_of(bound != inputs.end() ? *bound : base).context()->target();
  kind.ordered = scatter_takes_order(kind, type, {shape_of(indices), indices.dtype()}, target);
  if (kind.ordered) std::ranges::move(gathering::order_of(indices, n), std::back_inserter(inputs));
  inputs.push_back(check_node({op, n}, {}, indices));
  const Array result = call_for_one(gathering::scatter(kind), std::span(inputs).subspan(kind.onto_zeros ? 1 : 0), type);
  return with_derivative(result, {base, indices, updates},
                         [=](const Backward& back) { return scatter_derivative(op, mode, back); });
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
  const Array sorted =
      scatter_along("nonzero", ScatterMode::assign, own, where(chosen, counts - 1, own - counts + count), own);
  return view(sorted, {count}, Layout::identity(count));
}

KILN_INLINE Array take_for(const char* op, const Array& x, const Array& indices, int axis) {
  Composed call("take_for", op, x, indices, axis);
  if (call.is_known()) return call.again();
  const Shape& from = shape_of(x);
  const int at = resolve_axis(op, axis, from);
  const Shape shape = spliced(from, at, at + 1, indices.shape());
  check_shape(op, shape);
  const Array list = reshaped(as_places(op, indices, from[at]), {1, indices.size(), 1});
  return call.gives(reshaped(gather_along(op, reshaped(x, around(from, at)), list), shape));
}

KILN_INLINE Array one_hot_for(const char* op, const Array& indices, int64_t classes, Negatives negatives) {
  Shape shape = indices.shape();
  shape.push_back(classes);
  check_shape(op, shape);
  const Shape flat{indices.size(), classes, 1};
  // Checked before they are spread: a chain cannot report, and would have the check stored for every class.
  const Array checked = wrapped(op, as_indices(op, indices, classes), classes, negatives);
  return reshaped(view(checked, flat, Strides{1, 0, 0}) == gathering::middle_positions(flat), shape);
}

}  // namespace detail

KILN_INLINE Array take(const Array& x, const Array& indices, int axis) {
  return detail::take_for("take", x, indices, axis);
}

KILN_INLINE Array take_along_axis(const Array& x, const Array& indices, int axis) {
  detail::Composed call("take_along_axis", x, indices, axis);
  if (call.is_known()) return call.again();
  const Shape &from = detail::shape_of(x), &given = detail::shape_of(indices);
  const int at = detail::resolve_axis("take_along_axis", axis, from);
  bool fits = given.size() == from.size();
  Shape source = from;
  for (int k = 0; fits && k < from.size(); ++k) {
    if (k != at && from[k] == 1) source[k] = given[k];
    fits = k == at || given[k] == 1 || given[k] == source[k];
  }
  if (!fits) {
    throw ShapeError(detail::formatted("take_along_axis: indices of {} do not fit {}: all axes but {} must broadcast.",
                                       given, from, axis));
  }
  const Shape shape = detail::spliced(source, at, at + 1, {given[at]});
  const auto flattened = [&](const Array& a, const Shape& to) {
    return detail::reshaped(broadcast_to(a, to), detail::around(to, at));
  };
  return call.gives(
      detail::reshaped(detail::gather_along("take_along_axis", flattened(x, source),
                                            flattened(detail::as_places("take_along_axis", indices, from[at]), shape)),
                       shape));
}

KILN_INLINE Array one_hot(const Array& indices, int64_t classes, DType dtype) {
  return astype(detail::one_hot_for("one_hot", indices, classes, detail::Negatives::wrap), dtype);
}

}  // namespace kiln
