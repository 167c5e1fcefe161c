#pragma once

#include <algorithm>
#include <cmath>

#include "../compiler/graph/format.hpp"
#include "elementwise.hpp"
#include "grad/grad.hpp"
#include "primitives.hpp"
#include "reductions.hpp"

namespace kiln {

namespace detail {

namespace folding {

/// Some axes of a shape, to be folded.
struct Folded {
  Folded(std::string_view name, const Shape& shape, const Axes& axes) : from(shape) {
    for (const int axis : axes.resolve(name, shape)) {
      chosen[axis] = true;
      length *= shape[axis];
    }
  }

  Shape result(Dims dims) const {
    Shape shape;
    for (int axis = 0; axis < from.size(); ++axis) {
      if (!chosen[axis] || dims == Dims::keep) shape.push_back(chosen[axis] ? 1 : from[axis]);
    }
    return shape;
  }

  /// If the chosen axes are neighbours, but for axes of size 1.
  std::optional<Space> space() const {
    Space found;
    for (int axis = 0; axis < from.size(); ++axis) {
      if (chosen[axis] && from[axis] > 1 && found.inner > 1) return std::nullopt;
      (chosen[axis] ? found.length : found.length == 1 ? found.outer : found.inner) *= from[axis];
    }
    return found;
  }

  /// The elements with the chosen axes last.
  Layout as_rows() const {
    const Strides strides = dense_strides(from);
    Layout layout;
    for (const bool last : {false, true}) {
      for (int axis = 0; axis < from.size(); ++axis) {
        if (chosen[axis] == last) layout.append({from[axis], strides[axis]});
      }
    }
    return layout;
  }

  /// Each element's place among the chosen axes.
  Array places(DType dtype) const {
    Strides strides{};
    int64_t stride = 1;
    for (int axis = from.size() - 1; axis >= 0; --axis) {
      if (chosen[axis]) strides[axis] = std::exchange(stride, stride * from[axis]);
    }
    return view(iota({length}, dtype), from, strides);
  }

  Shape from;
  std::array<bool, max_rank> chosen{};
  int64_t length = 1;
};

inline Array wide_fold(std::string_view name, Op op, const Array& x, const Axes& axes, Dims dims) {
  const DType dtype = x.dtype();
  if (is_half(dtype)) return astype(fold(name, op, astype(x, f32), axes, dims), dtype);
  return fold(name, op, astype(x, is_float(dtype) ? dtype : is_unsigned_integer(dtype) ? u64 : i64), axes, dims);
}

inline Array arg_fold(std::string_view name, Op op, const Array& x, const Axes& axes, Dims dims) {
  const Folded folded(name, x.shape(), axes);
  const Array values = stop_gradient(x);
  Array hit = values == fold(name, op, values, axes, keepdims);
  if (is_float(x.dtype())) hit = hit | isnan(values);
  const Array places = folded.places(folded.length <= INT32_MAX ? i32 : i64);
  return astype(fold(name, Op::minimum, where(hit, places, folded.length), axes, dims), i64);
}

/// Shifting by a constant changes no softmax, so the largest element needs no gradient.
inline Array below_largest(std::string_view name, const Array& x, int axis) {
  resolve_axis(name, axis, x.shape());
  const Array wide = wide_float(x);
  return x.size() == 0 ? wide : wide - max(stop_gradient(wide), axis, keepdims);
}

}  // namespace folding

KILN_INLINE Array wide_float(const Array& x) { return astype(x, x.dtype() == f64 ? f64 : f32); }
KILN_INLINE Array rounded_like(const Array& result, const Array& x) {
  return is_half(x.dtype()) ? astype(result, x.dtype()) : result;
}

KILN_INLINE Array fold(std::string_view name, Op op, const Array& x, const Axes& axes, Dims dims) {
  const folding::Folded folded(name, shape_of(x), axes);
  const Shape shape = folded.result(dims);
  if (folded.length == 0 && (name == "min" || name == "max" || name.starts_with("arg"))) {
    throw ShapeError(fmt::format("{}: an axis of {} has size 0, so there is no element to choose.", name, folded.from));
  }
  if (const auto space = folded.space()) return reduce(op, x, *space, shape);
  return reduce(op, view(x, {shape.elements(), folded.length}, folded.as_rows()), {shape.elements(), folded.length},
                shape);
}

}  // namespace detail

KILN_INLINE Array sum(const Array& x, const Axes& axes, Dims dims) {
  return detail::folding::wide_fold("sum", detail::Op::add, x, axes, dims);
}

KILN_INLINE Array prod(const Array& x, const Axes& axes, Dims dims) {
  return detail::folding::wide_fold("prod", detail::Op::multiply, x, axes, dims);
}

KILN_INLINE Array mean(const Array& x, const Axes& axes, Dims dims) {
  using namespace detail::folding;
  return detail::rounded_like(
      detail::fold("mean", detail::Op::add, detail::wide_float(x), axes, dims) / Folded("mean", x.shape(), axes).length,
      x);
}

KILN_INLINE Array all(const Array& x, const Axes& axes, Dims dims) {
  return detail::fold("all", detail::Op::minimum, astype(x, boolean), axes, dims);
}
KILN_INLINE Array any(const Array& x, const Axes& axes, Dims dims) {
  return detail::fold("any", detail::Op::maximum, astype(x, boolean), axes, dims);
}

KILN_INLINE Array argmin(const Array& x, const Axes& axes, Dims dims) {
  return detail::folding::arg_fold("argmin", detail::Op::minimum, x, axes, dims);
}
KILN_INLINE Array argmax(const Array& x, const Axes& axes, Dims dims) {
  return detail::folding::arg_fold("argmax", detail::Op::maximum, x, axes, dims);
}

KILN_INLINE Array logsumexp(const Array& x, const Axes& axes, Dims dims) {
  using namespace detail::folding;
  const Array wide = detail::wide_float(x);
  const Array largest = detail::fold("logsumexp", detail::Op::maximum, stop_gradient(wide), axes, keepdims);
  const Array shift = where(isfinite(largest), largest, 0);
  const Array total = log(sum(exp(wide - shift), axes, keepdims)) + shift;
  return detail::rounded_like(detail::reshaped(total, Folded("logsumexp", x.shape(), axes).result(dims)), x);
}

KILN_INLINE Array softmax(const Array& x, int axis) {
  const Array powers = exp(detail::folding::below_largest("softmax", x, axis));
  return detail::rounded_like(powers / sum(powers, axis, keepdims), x);
}

KILN_INLINE Array log_softmax(const Array& x, int axis) {
  const Array shifted = detail::folding::below_largest("log_softmax", x, axis);
  return detail::rounded_like(shifted - log(sum(exp(shifted), axis, keepdims)), x);
}

}  // namespace kiln
