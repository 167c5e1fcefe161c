#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../arrange/rearrange.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/complex.hpp"
#include "../elementwise/elementwise.hpp"
#include "../reduce/reductions.hpp"
#include "labelled.hpp"
#include "tensors.hpp"

namespace kiln {

namespace detail::tensors {

[[noreturn]] inline void refuse(std::string_view op, const Array& a, const Array& b, const std::string& reason) {
  throw ShapeError(formatted("{}: cannot multiply {} by {}: {}.", op, a.shape(), b.shape(), reason));
}

/// The last `count` of as many labels as an array can have axes.
inline Labels last_labels(int count, char first = 'a') {
  Labels labels;
  for (int k = max_rank - count; k < max_rank; ++k) labels += static_cast<char>(first + k);
  return labels;
}

/// Two arrays of vectors of one length, whose other axes broadcast.
struct Vectors {
  Vectors(std::string_view op, const Array& a, const Array& b, int axis)
      : in_a(resolve_axis(op, axis, a.shape())), in_b(resolve_axis(op, axis, b.shape())), length(a.shape()[in_a]) {
    if (b.shape()[in_b] != length)
      refuse(op, a, b, formatted("the sizes {} and {} of axis {} differ", length, b.shape()[in_b], axis));
    const Shape left = spliced(a.shape(), in_a, in_a + 1, {}), right = spliced(b.shape(), in_b, in_b + 1, {});
    for (int other = -std::min(left.size(), right.size()); other < 0; ++other) {
      if (left[other] != right[other] && left[other] != 1 && right[other] != 1)
        refuse(op, a, b, formatted("the batch sizes {} and {} differ", left[other], right[other]));
    }
  }

  int in_a, in_b;  // the axis
  int64_t length;
};

/// A number stays weak.
inline Array flattened(const Array& x, const Shape& shape) { return x.detail_weak() ? x : reshaped(x, shape); }

}  // namespace detail::tensors

KILN_INLINE Array outer(const detail::Yielding& a, const detail::Yielding& b) {
  using namespace detail;
  const Shape shape{a.size(), b.size()};
  check_shape("outer", shape);
  const Array column = tensors::flattened(a, {a.size(), 1}), row = tensors::flattened(b, {b.size()});
  return reshaped(apply(Op::multiply, {&column, &row}, "outer"), shape);
}

// Axis by axis, since one view of the blocks would need twice as many axes.
KILN_INLINE Array kron(const detail::Yielding& a, const detail::Yielding& b) {
  using namespace detail;
  if (a.ndim() == 0 || b.ndim() == 0) return apply(Op::multiply, {&a, &b}, "kron");
  if (b.size() > 0 && a.size() > max_elements / b.size())
    tensors::refuse("kron", a, b, "the result is past the limit of 2^56 elements");
  Array spread = a;
  while (spread.ndim() < b.ndim()) spread = expand_dims(spread);
  for (int axis = -b.ndim(); axis < 0; ++axis) spread = repeat(spread, b.shape()[axis], axis);
  const Array blocks = tile(b, a.shape());
  return apply(Op::multiply, {&spread, &blocks}, "kron");
}

KILN_INLINE Array cross(const detail::Yielding& a, const detail::Yielding& b, int axis) {
  using namespace detail;
  const tensors::Vectors vectors("cross", a, b, axis);
  if (vectors.length != 3)
    tensors::refuse("cross", a, b, detail::formatted("axis {} has size {}, not 3", axis, vectors.length));
  const DType dtype = common_dtype("cross", std::array<const Array*, 2>{&a, &b});
  if (dtype == boolean) throw TypeError("cross: not defined for boolean. Cast with astype() first.");
  // A roll reads its source from memory, so the cast comes after it.
  const auto rolled = [&](const Array& x, int shift) {
    return moveaxis(astype(roll(x, shift, axis), is_half(dtype) ? f32 : dtype), axis, -1);
  };
  return moveaxis(astype(rolled(a, -1) * rolled(b, 1) - rolled(a, 1) * rolled(b, -1), dtype), -1, axis);
}

KILN_INLINE Array trace(const detail::Yielding& x, Int offset) {
  detail::matrix_shape("trace", x);
  return sum(diagonal(x, offset), -1);
}

KILN_INLINE Array tensordot(const Array& a, const Array& b, int count) {
  if (count < 0 || count > std::min(a.ndim(), b.ndim()))
    detail::tensors::refuse("tensordot", a, b, detail::formatted("they do not both have {} axes to sum over", count));
  std::vector<int> of_a, of_b;
  for (int k = 0; k < count; ++k) {
    of_a.push_back(a.ndim() - count + k);
    of_b.push_back(k);
  }
  return tensordot(a, b, of_a, of_b);
}

KILN_INLINE Array tensordot(const Array& a, const Array& b, const Axes& of_a, const Axes& of_b) {
  using namespace detail;
  const std::vector<int> in_a = of_a.resolve("tensordot", a.shape()), in_b = of_b.resolve("tensordot", b.shape());
  if (in_a.size() != in_b.size())
    tensors::refuse("tensordot", a, b, detail::formatted("the lists name {} and {} axes", in_a.size(), in_b.size()));
  const Labels left = tensors::last_labels(a.ndim());
  Labels right = tensors::last_labels(b.ndim(), 'A');
  for (size_t k = 0; k < in_a.size(); ++k) {
    const int64_t own = a.shape()[in_a[k]], other = b.shape()[in_b[k]];
    if (own != other) {
      tensors::refuse(
          "tensordot", a, b,
          detail::formatted("the sizes {} and {} of the axes {} and {} differ", own, other, in_a[k], in_b[k]));
    }
    right[in_b[k]] = left[in_a[k]];
  }
  return sum_of_products("tensordot", {{a, left}, {b, right}}, outside(left, right) + outside(right, left));
}

KILN_INLINE Array vecdot(const Array& a, const Array& b, int axis) {
  using namespace detail;
  const tensors::Vectors vectors("vecdot", a, b, axis);
  const auto labelled = [](const Array& x, int at) {
    return Labelled{x, tensors::last_labels(x.ndim() - 1).insert(at, "*")};
  };
  return sum_of_products("vecdot", {labelled(conj(a), vectors.in_a), labelled(b, vectors.in_b)},
                         tensors::last_labels(std::max(a.ndim(), b.ndim()) - 1));
}

}  // namespace kiln
