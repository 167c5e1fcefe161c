#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "../../compiler/base/format.hpp"
#include "../core/composed.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/dtypes.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "complex_products.hpp"
#include "line_runs.hpp"
#include "reductions.hpp"

namespace kiln {

namespace detail {

namespace folding {

/// Some axes of a shape, to be folded.
struct Folded {
  Folded(std::string_view name, const Shape& shape, const Axes& axes) : from(shape) {
    for (const int64_t axis : axes.detail_positions(name, shape)) {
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

  /// `x` as [outer, length, inner].
  Array lines(const Array& x) const {
    if (const auto found = space()) return reshaped(x, {found->outer, found->length, found->inner});
    return view(x, {result(Dims::drop).elements(), length, 1}, as_rows());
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
  return fold(name, op, astype(x, is_inexact(dtype) ? dtype : is_unsigned_integer(dtype) ? u64 : i64), axes, dims);
}

/// Integers of the dtype `key`, which are greater where `op` prefers the elements, and have no more bits than those.
inline Array ranks(Op op, const Array& x, DType key) {
  if (!is_float(x.dtype())) return op == Op::maximum ? astype(x, key) : -astype(x, key);
  const int32_t most = is_half(x.dtype()) ? INT16_MAX : INT32_MAX;
  const Array bits = astype(bitcast(x, is_half(x.dtype()) ? i16 : i32), i32), size = bits & most;
  return astype(where(isnan(x), most, where(op == Op::maximum ? bits < 0 : bits >= 0, -size, size)), key);
}

inline Array arg_fold(std::string_view name, Op op, const Array& x, const Axes& axes, Dims dims) {
  Composed call("arg_fold", op, x, axes, dims);
  if (call.is_known()) return call.again();
  const Folded folded(name, x.shape(), axes);
  require_real(name, x.dtype());
  const Array values = stop_gradient(x);
  // One pass finds the best element and its place together, where both fit one integer.
  const bool fits = size_of(x.dtype()) <= 4 && folded.length <= INT32_MAX;
  if (fits && is_read_again(x, axes)) {
    const bool narrow = (is_half(x.dtype()) || size_of(x.dtype()) == 1) && folded.length <= 1 << 16;
    const DType key = narrow ? i32 : i64;
    const Array keys = (ranks(op, values, key) << (narrow ? 16 : 31)) - astype(folded.places(i32), key);
    return call.gives(astype(-fold(name, Op::maximum, keys, axes, dims) & (narrow ? UINT16_MAX : INT32_MAX), i64));
  }
  Array hit = values == fold(name, op, values, axes, keepdims);
  if (is_float(x.dtype())) hit = hit | isnan(values);
  const Array places = folded.places(folded.length <= INT32_MAX ? i32 : i64);
  return call.gives(astype(fold(name, Op::minimum, where(hit, places, folded.length), axes, dims), i64));
}

/// Of each line, with no gradient. Where there are runs it is the largest of theirs, which they need anyway.
inline Array largest_of(std::string_view name, const Array& x, const Axes& axes) {
  const auto runs = LineRuns::of(x, axes);
  if (!runs) return fold(name, Op::maximum, stop_gradient(x), axes, keepdims);
  const Array each = stop_gradient(max(runs->terms, LineRuns::along, keepdims));
  return with_dims(max(each, LineRuns::across), x.shape(), axes, keepdims);
}

/// sum_beyond_one(powers), where those are exp(x - shift), if runs can find it in the pass that finds the shift. Each
/// run takes its powers relative to its own largest element.
inline std::optional<Array> beyond_by_runs(const Array& powers, const Array& x, const Array& shift, const Axes& axes) {
  const auto runs = LineRuns::of(x, axes);
  if (!runs) return std::nullopt;
  const Array largest = max(runs->terms, LineRuns::along, keepdims), weights = exp(largest - runs->of_lines(shift));
  const Array own = sum_beyond_one(exp(runs->terms - where(isfinite(largest), largest, 0)), LineRuns::along);
  const Array beyond =
      sum_beyond_one(weights, LineRuns::across) + sum(weighted(own, weights), LineRuns::across, keepdims);
  return with_derivative(reshaped(beyond, shift.shape()), {powers}, [](const Backward& back) {
    return Arrays{broadcast_to(back.cotangent(), back.inputs[0].shape())};
  });
}

/// The powers of a softmax. Shifting by a constant changes none, so the largest element needs no gradient.
struct Powers {
  Powers(std::string_view name, const Array& x, int axis) {
    resolve_axis(name, axis, x.shape());
    require_real(name, x.dtype());
    if (x.size() == 0 || is_integer(x.dtype())) {
      shifted = x.size() == 0 ? wide_float(x) : 0 - integer_distance(max(x, axis, keepdims), x);
      each = exp(shifted);
      return;
    }
    const Array wide = wide_float(x), largest = largest_of(name, wide, axis);
    shifted = wide - largest;
    each = exp(shifted);
    beyond = beyond_by_runs(each, wide, largest, axis);
  }

  Array shifted, each;          // the elements less the largest, and their exponentials
  std::optional<Array> beyond;  // the sum of those less 1, if it takes no pass of its own
};

/// g - softmax * sum(g). For an element that outweighs all the others those two nearly cancel, so there it is made of
/// the others' terms.
inline Array log_softmax_gradient(const Array& g, const Array& powers, const Array& beyond, int axis) {
  // The value's own comparison, with ==, would be stored to be shared.
  const Array top = powers >= 1, total = sum(g, axis, keepdims), share = total / (1 + beyond);
  const Array others = sum(where(top, 0, g), axis, keepdims);
  // powers - 1 is zero there, but the next derivative needs it.
  return where(top && beyond < 1, share * (beyond - (powers - 1)) - others, g - absorbed(total, share * powers));
}

/// y * (g - sum(g * y)), with the same care: that is the same for g less any number, so it loses the weightiest's own.
inline Array softmax_gradient(const Array& g, const Array& y, int axis) {
  const Array top = y > 0.75, others = where(top, 0, y);
  const Array own = sum(where(top, g, 0), axis, keepdims);
  const Array mean = sum(weighted(others, g), axis, keepdims) - weighted(sum(others, axis, keepdims), own);
  return absorbed(g, weighted(y, g - own - mean));
}

/// Each element gets the product of the others. Zeros and infinities cannot be divided out, so they are counted.
inline Arrays product_derivative(const Backward& back) {
  const Array& x = back.inputs[0];
  const auto of_others = [](const Array& each) { return sum(each, 1, keepdims) - each; };
  const Array zero = x == 0, infinite = isinf(x), zeros = of_others(astype(zero, i64));
  const Array plain = where(zero, 1, where(infinite, sign(x), x));
  Scaled others = product_along(plain) / Scaled::of(plain);
  // The one other zero is a factor like any other to the next derivative.
  const Array zero_factor = where(zeros == 0, 1, where(zeros == 1, of_others(where(zero, x, 0)), 0));
  others.fraction = others.fraction * zero_factor * where(of_others(astype(infinite, i64)) > 0, INFINITY, 1);
  return {weighted(Scaled::of(back.cotangent()), others).value()};
}

}  // namespace folding

KILN_INLINE Array wide_float(const Array& x) { return astype(x, x.dtype() == f64 ? f64 : f32); }
KILN_INLINE Array rounded_like(const Array& result, const Array& x) {
  return is_half(x.dtype()) ? astype(result, x.dtype()) : result;
}

KILN_INLINE int64_t fold_length(std::string_view name, const Shape& shape, const Axes& axes) {
  return folding::Folded(name, shape, axes).length;
}

KILN_INLINE Space fold_space(const Shape& shape, const Axes& axes) {
  const folding::Folded folded({}, shape, axes);
  return folded.space().value_or(Space{folded.result(Dims::drop).elements(), folded.length});
}

KILN_INLINE Array as_lines(const Array& x, const Axes& axes) { return folding::Folded({}, x.shape(), axes).lines(x); }

KILN_INLINE Array with_dims(const Array& kept, const Shape& shape, const Axes& axes, Dims dims) {
  return reshaped(kept, folding::Folded({}, shape, axes).result(dims));
}

KILN_INLINE Array integer_total(std::string_view name, const Array& x, const Axes& axes, Dims dims) {
  const auto total = [&](const Array& terms) { return fold(name, Op::add, astype(terms, i64), axes, dims); };
  const Array wrapped = total(x);
  if (size_of(x.dtype()) < 8) return astype(wrapped, f32);
  // The sum of the upper halves does not wrap, and what the lower ones carry into it follows from the two sums.
  const Array upper = total(x >> 32), high = upper + astype(astype(wrapped - (upper << 32), u64) >> 32, i64);
  return where(high == wrapped >> 32, astype(wrapped, f32), astype(high, f32) * 0x1p32);
}

KILN_INLINE Array integer_distance(const Array& high, const Array& low) {
  const DType bits = integer_of(size_of(high.dtype()), false);
  return astype(astype(high, bits) - astype(low, bits), f32);
}

// The ones are counted apart, lest the others be lost beside them.
KILN_INLINE Array sum_beyond_one(const Array& powers, const Axes& axes) {
  const Array ones = astype(powers == 1, powers.dtype());
  return sum(powers - ones, axes, keepdims) + (sum(ones, axes, keepdims) - 1);
}

// The gradient does not ask which sum was used, so it need not wait for them.
KILN_INLINE Array mean_of_total(const Array& total, const Array& shrunk, double shrink, int64_t count) {
  return with_derivative(averaged(total, shrunk, shrink, count), {total},
                         [count](const Backward& back) { return Arrays{back.cotangent() / count}; });
}

KILN_INLINE Array fold(std::string_view name, Op op, const Array& x, const Axes& axes, Dims dims) {
  if (is_complex(x.dtype()) && op == Op::add)
    return from_parts(fold(name, op, x.real(), axes, dims), fold(name, op, x.imag(), axes, dims));
  Composed call("fold", name.data(), op, x, axes, dims);
  if (call.is_known()) return call.again();
  require_real(name, x.dtype());
  const folding::Folded folded(name, shape_of(x), axes);
  const Shape shape = folded.result(dims);
  if (folded.length == 0 && (name == "min" || name == "max" || name.starts_with("arg"))) {
    throw ShapeError(formatted("{}: an axis of {} has size 0, so there is no element to choose.", name, folded.from));
  }
  if (const auto space = folded.space()) return call.gives(reduce(op, x, *space, shape));
  const Array rows = view(x, {shape.elements(), folded.length}, folded.as_rows());
  return call.gives(reduce(op, rows, {shape.elements(), folded.length}, shape));
}

}  // namespace detail

KILN_INLINE Array sum(const Array& x, const Axes& axes, Dims dims) {
  return detail::folding::wide_fold("sum", detail::Op::add, x, axes, dims);
}

KILN_INLINE Array prod(const Array& x, const Axes& axes, Dims dims) {
  using namespace detail;
  const folding::Folded folded("prod", x.shape(), axes);
  if (is_complex(x.dtype()) && x.size() == 0) return number_as("prod", Constant(1), x.dtype(), folded.result(dims), &x);
  if (is_complex(x.dtype())) return reshaped(complex_product(folded.lines(typed(x))), folded.result(dims));
  if (!is_float(x.dtype()) || x.size() == 0) return folding::wide_fold("prod", Op::multiply, x, axes, dims);
  const Array factors = folded.lines(wide_float(x));
  const Array products = with_derivative(product_along(factors).value(), {factors}, folding::product_derivative);
  return rounded_like(reshaped(products, folded.result(dims)), x);
}

KILN_INLINE Array mean(const Array& x, const Axes& axes, Dims dims) {
  using namespace detail;
  Composed call("mean", x, axes, dims);
  if (call.is_known()) return call.again();
  if (is_complex(x.dtype())) return from_parts(mean(x.real(), axes, dims), mean(x.imag(), axes, dims));
  const int64_t count = fold_length("mean", x.shape(), axes);
  if (!is_float(x.dtype())) return integer_total("mean", x, axes, dims) / count;
  const auto total = [&](const Array& terms) { return fold("mean", Op::add, terms, axes, dims); };
  const Array wide = wide_float(x);
  if (x.dtype() == f16 || count < 2) return call.gives(rounded_like(total(wide) / count, x));
  const double shrink = headroom(count);
  return call.gives(rounded_like(mean_of_total(total(wide), total(wide * shrink), shrink, count), x));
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
  using namespace detail;
  Composed call("logsumexp", x, axes, dims);
  if (call.is_known()) return call.again();
  require_real("logsumexp", x.dtype());
  const Array wide = wide_float(x);
  const Array largest = folding::largest_of("logsumexp", wide, axes);
  const Array shift = where(isfinite(largest), largest, 0), powers = exp(wide - shift);
  const std::optional<Array> by_runs = folding::beyond_by_runs(powers, wide, shift, axes);
  const Array beyond = by_runs ? *by_runs : sum_beyond_one(powers, axes);
  // A row that is all masked keeps a gradient of 0.
  const Array total = log1p(where(largest == -INFINITY, 0, beyond)) + largest;
  return call.gives(rounded_like(with_dims(total, x.shape(), axes, dims), x));
}

KILN_INLINE Array softmax(const Array& x, int axis) {
  using namespace detail;
  Composed call("softmax", x, axis);
  if (call.is_known()) return call.again();
  const auto [shifted, powers, by_runs] = folding::Powers("softmax", x, axis);
  const Array total = by_runs ? *by_runs + 1 : sum(powers, axis, keepdims);
  const Array y = with_derivative(powers / total, {shifted}, [axis](const Backward& back) {
    return Arrays{folding::softmax_gradient(back.cotangent(), back.output(), axis)};
  });
  return call.gives(rounded_like(y, x));
}

KILN_INLINE Array log_softmax(const Array& x, int axis) {
  using namespace detail;
  Composed call("log_softmax", x, axis);
  if (call.is_known()) return call.again();
  const auto [shifted, powers, by_runs] = folding::Powers("log_softmax", x, axis);
  const Array beyond = by_runs ? *by_runs : sum_beyond_one(powers, axis);
  const Array y = with_derivative(shifted - log1p(beyond), {shifted, powers, beyond}, [axis](const Backward& back) {
    return Arrays{folding::log_softmax_gradient(back.cotangent(), back.inputs[1], back.inputs[2], axis)};
  });
  return call.gives(rounded_like(y, x));
}

}  // namespace kiln
