#pragma once

#include <atomic>

#include "../../compiler/base/format.hpp"
#include "../../runtime/device/tuning.hpp"
#include "../core/composed.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/complex.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "../indexing/concat.hpp"
#include "autocast.hpp"
#include "matmul.hpp"

namespace kiln {

namespace detail {

namespace multiplying {

inline std::atomic<Precision>& precision() {
  static std::atomic<Precision> chosen = Precision::f32;
  return chosen;
}

[[noreturn]] inline void refuse(const Shape& a, const Shape& b, std::string_view reason) {
  throw ShapeError(formatted("matmul: cannot multiply {} by {}: {}", a, b, reason));
}

/// The input's gradient reads the weights again for each tile, and across the way they lie. Where that costs more than
/// a launch, they are first copied into the order (input channel, y, output channel, x).
inline Array weights_for_input_grad(const ProductSpec& spec, const Array& output, const Array& weights) {
  constexpr int64_t least_terms = int64_t{1} << 30, least_reads = 1024, least_channels = 32;
  const Shape& shape = shape_of(weights);
  const int64_t reads = output.size() / shape[0];
  if (reads < std::max(least_reads, least_terms / weights.size()) || shape[1] < least_channels || spec.stride[1] > 1)
    return weights;
  const Array turned = transpose(weights, {1, 2, 0, 3});
  return transpose(map(Op::copy, turned.dtype(), {&turned, 1}), {2, 0, 1, 3});
}

/// a [m, k] by b [k, n]. The gradient's two products read rows as long as the result's, and tensor cores fetch those
/// about three times as slowly if they do not start on 4 bytes, as with a vocabulary of 50,257. So a large product gets
/// further columns of zeros, which no one sees.
inline Array in_aligned_rows(const ProductSpec& spec, const Array& a, const Array& b) {
  constexpr int64_t least_rows = 1024, least_weights = 1 << 22, alignment = 64;
  const int64_t m = shape_of(a)[0], k = shape_of(a)[1], n = shape_of(b)[1];
  const bool slow = is_half(a.dtype()) && n % 2 != 0 && node_of(a).context()->target().ptx > 0;
  const bool large = m >= least_rows && n >= 16 * alignment && b.size() >= least_weights;
  if (!slow || !large || spec.unrounded != 0 || !(node_of(a).traced() || node_of(b).traced()))
    return product(spec, a, b, {m, n});
  const int64_t padded = (n + alignment - 1) / alignment * alignment;
  const Array columns = concat({transpose(b), scalar(0, b.dtype(), {padded - n, k}, &b)});
  return view(product(spec, a, transpose(columns), {m, padded}), {m, n}, Strides{padded, 1});
}

}  // namespace multiplying

KILN_INLINE Array product(const ProductSpec& spec, const Array& a, const Array& b, const Shape& shape,
                          std::optional<uint16_t> tiles) {
  if (is_complex(a.dtype()) || is_complex(b.dtype()))
    return bilinear(a, b, [&](const Array& x, const Array& y) { return product(spec, x, y, shape, tiles); });
  const DType dtype = spec.unrounded != 0 ? f32 : a.dtype();
  if (a.size() == 0 || b.size() == 0) return scalar(0, dtype, shape, &a);
  const bool turned = spec.form == ProductSpec::Form::input_grad;
  std::array edges{a.detail_node(), (turned ? multiplying::weights_for_input_grad(spec, a, b) : b).detail_node()};
  const Context* device = edges[edges[0]->loose && !edges[1]->loose ? 1 : 0]->context();
  ProductSpec chosen = spec;
  chosen.tiles = tiles ? *tiles : product_tiles(product_size(spec, a.dtype(), shape_of(a), shape_of(b), shape), device);
  const Sketch::Factors factors{chosen, shape_of(a), shape_of(b)};
  return finish_node(start_node({.kind = Kind::product, .dtype = dtype, .detail = &factors}, shape, edges));
}

KILN_INLINE Array matrix_product(const Array& a, const Array& b, bool unrounded) {
  if (autocasting()) {
    const Array x = autocast(a, b), y = autocast(b, a);
    const Autocast done(f32);
    return matrix_product(x, y, unrounded);
  }
  Composed call("matrix_product", a, b, unrounded);
  if (call.is_known()) return call.again();
  const Shape &left = shape_of(a), &right = shape_of(b);
  if (left.size() == 0 || right.size() == 0)
    multiplying::refuse(left, right, "each needs an axis. Use * for a number.");
  const int64_t k = left[-1], other_k = right[right.size() == 1 ? 0 : -2];
  if (k != other_k) {
    multiplying::refuse(
        left, right,
        formatted("the inner sizes {} and {} differ.{}", k, other_k, right[-1] == k ? " Transpose the second?" : ""));
  }
  const DType dtype = promote("matmul", a.dtype(), b.dtype());
  if (dtype == boolean) return matmul(astype(a, f32), astype(b, f32)) != 0;
  if (working_dtype(a, b, dtype) != dtype)
    return astype(matmul(astype(a, f32), astype(b, f32)), unrounded ? f32 : dtype);

  const int64_t m = left.size() == 1 ? 1 : left[-2], n = right.size() == 1 ? 1 : right[-1];
  const Shape left_batch = sub_shape(left, 0, left.size() - 2), right_batch = sub_shape(right, 0, right.size() - 2);
  for (int axis = 1; axis <= std::min(left_batch.size(), right_batch.size()); ++axis) {
    const int64_t x = left_batch[-axis], y = right_batch[-axis];
    if (x != y && x != 1 && y != 1)
      multiplying::refuse(left, right, formatted("the batch sizes {} and {} differ.", x, y));
  }
  const Shape batch = broadcast_shapes("matmul", left_batch, right_batch);
  const auto matrices = [](const Shape& of, int64_t rows, int64_t columns) {
    return spliced(of, of.size(), of.size(), {rows, columns});
  };
  Shape shape = batch;
  if (left.size() > 1) shape.push_back(m);
  if (right.size() > 1) shape.push_back(n);
  check_shape("matmul", shape);

  const ProductSpec spec{.precision = part_of(dtype) == f32 ? matmul_precision() : Precision::f32,
                         .unrounded = unrounded && is_half(dtype)};
  const Array x = as_factor(a, dtype), y = as_factor(b, dtype);
  // One matrix on the right takes the whole batch as its rows.
  if (right_batch.elements() == 1) {
    const int64_t rows = batch.elements() * m;
    return call.gives(reshaped(multiplying::in_aligned_rows(spec, reshaped(x, {rows, k}), reshaped(y, {k, n})), shape));
  }
  const auto batched = [&](const Array& operand, const Shape& own, int64_t rows, int64_t columns) {
    return broadcast_to(reshaped(operand, matrices(own, rows, columns)), matrices(batch, rows, columns));
  };
  return call.gives(reshaped(
      product(spec, batched(x, left_batch, m, k), batched(y, right_batch, k, n), matrices(batch, m, n)), shape));
}

}  // namespace detail

KILN_INLINE Array matmul(const Array& a, const Array& b) { return detail::matrix_product(a, b, false); }

KILN_INLINE void set_matmul_precision(Precision precision) {
  if (detail::multiplying::precision().exchange(precision) != precision) ++detail::product_settings;
}
KILN_INLINE Precision matmul_precision() { return detail::multiplying::precision(); }

}  // namespace kiln
