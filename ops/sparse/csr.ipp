#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "../../compiler/base/format.hpp"
#include "../../compiler/kernels/sparse.hpp"
#include "../arrange/rearrange.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/complex.hpp"
#include "../elementwise/elementwise.hpp"
#include "../indexing/indexing.hpp"
#include "../indexing/scatter.hpp"
#include "../reduce/reductions.hpp"
#include "../sort/sorting.hpp"
#include "csr.hpp"

namespace kiln {

namespace detail::compressing {

/// Of entries in row-major order, at i64 indices.
inline SparsePattern pattern_of(const Array& rows, const Array& columns, int64_t count, const Array& in_transpose) {
  return {searchsorted(rows, iota({count + 1}, i64)), astype(rows, i32), astype(columns, i32), in_transpose};
}

/// By `x` [n, k], in the dtype of both, or of their parts.
inline Array multiplied(const SparsePattern& own, const SparsePattern& transposed, const Array& values,
                        const Array& x) {
  if (is_complex(values.dtype()) || is_complex(x.dtype()))
    return bilinear(values, x, [&](const Array& a, const Array& b) { return multiplied(own, transposed, a, b); });
  const Shape shape{own.starts.size() - 1, shape_of(x)[1]};
  if (values.size() == 0 || shape.elements() == 0) return scalar(0, x.dtype(), shape, &x);
  static const auto& routine = *new auto(sparse_product_routine());  // never destroyed, since globals may outlive it
  const Array result = call_for_one(routine, std::array{own.starts, own.columns, values, x}, {shape, x.dtype()});

  Arrays inputs{values, x};
  for (const SparsePattern* p : {&own, &transposed})
    inputs.insert(inputs.end(), {p->starts, p->rows, p->columns, p->in_transpose});
  return with_derivative(result, inputs, [](const Backward& back) {
    const Arrays& in = back.inputs;
    const SparsePattern forth{in[2], in[3], in[4], in[5]}, turned{in[6], in[7], in[8], in[9]};
    Arrays grads(2);
    if (back.wanted[0]) grads[0] = sum(take(back.cotangent(), forth.rows, 0) * take(in[1], forth.columns, 0), -1);
    if (back.wanted[1]) grads[1] = multiplied(turned, forth, take(in[0], turned.in_transpose, 0), back.cotangent());
    return grads;
  });
}

/// Sums over `axis` of `x`, which the rows of `a` then take.
inline Array along(const sparse::Csr& a, const Array& x, int axis) {
  const DType dtype = promote("matmul", a.dtype(), x.dtype());
  const DType wide = is_half(dtype) || dtype == boolean ? f32 : size_of(dtype) < 4 ? i32 : dtype;
  const Array front = moveaxis(as_factor(x, wide), axis, 0);
  const Shape shape = spliced(front.shape(), 0, 1, {a.shape()[0]});
  check_shape("matmul", shape);
  const Array lines = reshaped(front, {a.shape()[1], sub_shape(shape, 1, shape.size()).elements()});
  const Array result = multiplied(a.detail_pattern(false), a.detail_pattern(true), as_factor(a.values(), wide), lines);
  return moveaxis(astype(reshaped(result, shape), dtype), 0, axis);
}

inline void require_fit(const Shape& a, const Shape& b) {
  if (a.size() == 0 || b.size() == 0)
    throw ShapeError(formatted("matmul: cannot multiply {} by {}: each needs an axis.", a, b));
  const int64_t inner = b[b.size() == 1 ? 0 : -2];
  if (a[-1] == inner) return;
  throw ShapeError(
      formatted("matmul: cannot multiply {} by {}: the inner sizes {} and {} differ.", a, b, a[-1], inner));
}

}  // namespace detail::compressing

namespace sparse {

KILN_INLINE Csr::Csr(const Array& rows, const Array& columns, const Array& values, const Shape& shape) : shape_(shape) {
  using namespace detail;
  if (shape.size() != 2 || std::min(shape[0], shape[1]) < 0 || std::max(shape[0], shape[1]) > INT32_MAX)
    throw ShapeError(detail::formatted("Csr: the shape must be two sizes from 0 to 2^31 - 1, not {}.", shape));
  if (values.ndim() != 1 || rows.shape() != values.shape() || columns.shape() != values.shape()) {
    throw ShapeError(
        detail::formatted("Csr: rows, columns and values must be vectors of one length, not {}, {} and {}.",
                          rows.shape(), columns.shape(), values.shape()));
  }
  const auto checked = [](const char* op, const Array& indices, int64_t size) {
    return wrapped(op, as_indices(op, indices, size), size, Negatives::refuse);
  };
  const Array all_rows = checked("Csr, in its rows", rows, shape[0]);
  const Array all_columns = checked("Csr, in its columns", columns, shape[1]);
  const Array order = argsort(all_rows * shape[1] + all_columns);
  const Array r = take(all_rows, order, 0), c = take(all_columns, order, 0);
  const Array by_columns = argsort(c), places = iota(values.shape(), i64);
  own_ = compressing::pattern_of(r, c, shape[0], scatter(places, by_columns, places));
  transposed_ = compressing::pattern_of(take(c, by_columns, 0), take(r, by_columns, 0), shape[1], by_columns);
  values_ = take(values, order, 0);
}

KILN_INLINE Csr Csr::with_values(const Array& values) const {
  if (values.shape() != values_.shape()) {
    throw ShapeError(detail::formatted("with_values: the matrix has {} entries, but the values are {}.", values_.size(),
                                       values.shape()));
  }
  Csr other = *this;
  other.values_ = values;
  return other;
}

KILN_INLINE Csr Csr::transposed() const {
  Csr other = with_values(take(values_, transposed_.in_transpose, 0));
  other.shape_ = {shape_[1], shape_[0]};
  std::swap(other.own_, other.transposed_);
  return other;
}

KILN_INLINE Array Csr::to_dense() const {
  using namespace detail;
  check_shape("to_dense", shape_);
  const Array places = astype(rows(), i64) * shape_[1] + columns();
  return reshaped(index_add(scalar(0, dtype(), {shape_.elements()}, &values_), places, values_), shape_);
}

KILN_INLINE Array matmul(const Csr& a, const Array& b) {
  detail::compressing::require_fit(a.shape(), b.shape());
  return detail::compressing::along(a, b, b.ndim() == 1 ? 0 : -2);
}

KILN_INLINE Array matmul(const Array& a, const Csr& b) {
  detail::compressing::require_fit(a.shape(), b.shape());
  return detail::compressing::along(b.transposed(), a, -1);
}

}  // namespace sparse
}  // namespace kiln
