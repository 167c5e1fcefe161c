// Reductions. A program gives the same bits on every run on one device.
#pragma once

#include <string_view>

#include "../../compiler/graph/layout.hpp"
#include "../../compiler/graph/op.hpp"
#include "../core/array.hpp"

namespace kiln {

enum class Dims : uint8_t { drop, keep };
inline constexpr Dims keepdims = Dims::keep;

namespace detail {

/// Folds `axes` by add, multiply, maximum or minimum, in the dtype of `x`. Errors carry `name`.
KILN_INLINE Array fold(std::string_view name, Op op, const Array& x, const Axes& axes, Dims dims);

/// The number of elements that each result is made of.
KILN_INLINE int64_t fold_length(std::string_view name, const Shape& shape, const Axes& axes);

/// The space in which `axes` are folded, and `x` in that shape.
KILN_INLINE Space fold_space(const Shape& shape, const Axes& axes);
KILN_INLINE Array as_lines(const Array& x, const Axes& axes);

/// `kept`, a fold of `shape` with keepdims, as `dims` asks for it.
KILN_INLINE Array with_dims(const Array& kept, const Shape& shape, const Axes& axes, Dims dims);

/// The sum of integers or booleans as f32, rounded once however large it is.
KILN_INLINE Array integer_total(std::string_view name, const Array& x, const Axes& axes, Dims dims);

/// high - low as f32, for integers of which that is not negative. They are subtracted first, since f32 cannot tell
/// large ones apart.
KILN_INLINE Array integer_distance(const Array& high, const Array& low);

/// averaged(), with the gradient of total / count.
KILN_INLINE Array mean_of_total(const Array& total, const Array& shrunk, double shrink, int64_t count);

/// The sum of `powers`, of which the largest is 1, less 1. It keeps the axes.
KILN_INLINE Array sum_beyond_one(const Array& powers, const Axes& axes);

// What exponentials and means of `x` are computed in, f32 or f64, and their result as it is given back.
KILN_INLINE Array wide_float(const Array& x);
KILN_INLINE Array rounded_like(const Array& result, const Array& x);

}  // namespace detail

// Booleans and integers are summed and multiplied in 64 bits, and f16 and bf16 in 32.
KILN_INLINE Array sum(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array prod(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array mean(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);

// NaN wins. They are templates so that min(i, 3) on numbers does not compile; minimum() is the element-wise function.
template <std::same_as<Array> A>
Array min(const A& x, const Axes& axes = {}, Dims dims = Dims::drop) {
  return detail::fold("min", detail::Op::minimum, x, axes, dims);
}
template <std::same_as<Array> A>
Array max(const A& x, const Axes& axes = {}, Dims dims = Dims::drop) {
  return detail::fold("max", detail::Op::maximum, x, axes, dims);
}

KILN_INLINE Array all(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array any(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);

// The first such place, as i64; over several axes, counted row-major among them.
KILN_INLINE Array argmin(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array argmax(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);

KILN_INLINE Array logsumexp(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop);
KILN_INLINE Array softmax(const Array& x, int axis = -1);
KILN_INLINE Array log_softmax(const Array& x, int axis = -1);

// Over all axes.
inline Array sum(const Array& x, Dims dims) { return sum(x, {}, dims); }
inline Array prod(const Array& x, Dims dims) { return prod(x, {}, dims); }
inline Array mean(const Array& x, Dims dims) { return mean(x, {}, dims); }
inline Array all(const Array& x, Dims dims) { return all(x, {}, dims); }
inline Array any(const Array& x, Dims dims) { return any(x, {}, dims); }
inline Array argmin(const Array& x, Dims dims) { return argmin(x, {}, dims); }
inline Array argmax(const Array& x, Dims dims) { return argmax(x, {}, dims); }
inline Array logsumexp(const Array& x, Dims dims) { return logsumexp(x, {}, dims); }
template <std::same_as<Array> A>
Array min(const A& x, Dims dims) {
  return min(x, Axes(), dims);
}
template <std::same_as<Array> A>
Array max(const A& x, Dims dims) {
  return max(x, Axes(), dims);
}

}  // namespace kiln
