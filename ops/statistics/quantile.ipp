#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/between.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "../indexing/indexing.hpp"
#include "../sort/sorting.hpp"
#include "quantile.hpp"

namespace kiln {

namespace detail::ranking {

enum class NaNs : uint8_t { win, left_out };

/// A place among sorted elements: between `lower` and the next, which weigh so much.
struct Position {
  Array lower, of_lower, of_next;
};

/// q * last, of which no float need hold the whole part. So it is a long multiplication in i64, by the digits of `q` in
/// base 2^24, and right for rows of up to 2^39 elements. `q` is a double or an array of floats.
template <class Real>
Position position_of(Real q, const Array& last, DType wide) {
  using std::floor;
  constexpr int bits = 24;
  constexpr int64_t base = int64_t{1} << bits;
  std::array<Array, 4> digits;
  for (int k = std::ssize(digits) - 1; k >= 0; --k) {
    const Real shifted = q * base, digit = floor(shifted);
    digits[k] = astype(digit, i64);
    q = shifted - digit;
  }
  Array carry = 0, past = astype(q, wide) * astype(last, wide), short_of = 1 - past;
  for (const Array& digit : digits) {
    const Array product = digit * last + carry, rest = astype(product & (base - 1), wide);
    past = (past + rest) * (1.0 / base);
    short_of = (short_of + ((base - 1) - rest)) * (1.0 / base);
    carry = product >> bits;
  }
  // A double only comes near 0.1, whose quantile of 11 elements is still the second, whatever the third is.
  const Array on_next = short_of <= astype(carry + 1, wide) * 0x1p-53;
  const Array on_element = on_next || past <= astype(carry, wide) * 0x1p-53;
  return {carry + on_next, where(on_element, 1, short_of), where(on_element, 0, past)};
}

/// Of each `q`, along the middle of three axes.
inline Position checked_position(const char* op, const Array& q, const Array& last, int64_t length, DType wide) {
  if (const auto& weak = q.detail_weak()) {
    const double number = as_double(*weak);
    if (number >= 0 && number <= 1) return position_of(number, last, wide);
    throw ShapeError(formatted("{}: q is {}, which is outside [0, 1].", op, number));
  }
  const Array given = reshaped(wide_float(q), {1, q.size(), 1}), valid = given >= 0 && given <= 1;
  const Array fixed = stop_gradient(given);
  const Position at = position_of(where(valid, fixed, 0), last, wide);
  const Array lower = where(valid, at.lower, where(given < 0, -1, constant_like(last, 0) + length));
  const char* const complaint =
      std::string_view(op) == "quantile" ? "quantile, of a q outside [0, 1]" : "nanquantile, of a q outside [0, 1]";
  const Array moved = astype(given - fixed, wide) * astype(last, wide);  // 0, with the gradient of the position
  return {wrapped(complaint, lower, length, Negatives::refuse), at.of_lower - moved, at.of_next + moved};
}

inline Array quantiles(const char* op, const Array& x, const Array& q, const Axes& axes, Dims dims, NaNs nans) {
  const Shape from = x.shape();
  const std::vector<int> folded = axes.resolve(op, from);
  if (q.ndim() + from.size() - (dims == Dims::keep ? 0 : std::ssize(folded)) > max_rank) {
    throw ShapeError(
        formatted("{}: the result for {} and a q of {} would have more than {} axes.", op, from, q.shape(), max_rank));
  }
  std::vector<int> order;
  Shape shape = q.shape();
  int64_t count = 1;  // of rows
  for (int axis = 0; axis < from.size(); ++axis) {
    const bool stays = std::ranges::count(folded, axis) == 0;
    if (stays) order.push_back(axis);
    if (stays) count *= from[axis];
    if (stays || dims == Dims::keep) shape.push_back(stays ? from[axis] : 1);
  }
  check_shape(op, shape);
  order.insert(order.end(), folded.begin(), folded.end());

  const DType dtype = float_result(op, {&x});
  const int64_t length = std::max<int64_t>(fold_length(op, from, axes), 1);
  const Array rows = x.size() == 0 ? conform(op, NAN, dtype, {count, length, 1}, &x)
                                   : reshaped(transpose(x, order), {count, length, 1});
  const Array places = argsort(rows, 1);
  const auto ranked = [&](const Array& rank) { return gather_along(op, rows, gather_along(op, places, rank)); };

  // NaN is sorted last, so the result is NaN if the last element that counts is.
  const bool has_nans = is_float(rows.dtype());
  const Array last = has_nans && nans == NaNs::left_out ? maximum(sum(!isnan(rows), 1, keepdims) - 1, 0)
                                                        : conform(op, length - 1, i64, {1, 1, 1}, &x);
  const Position at = checked_position(op, q, last, length, wide_dtype(dtype));
  Array values = between(ranked(at.lower), ranked(minimum(at.lower + 1, last)), at.of_lower, at.of_next);
  if (has_nans) values = where(isnan(ranked(last)), NAN, values);
  return reshaped(swapaxes(astype(values, dtype), 0, 1), shape);
}

}  // namespace detail::ranking

KILN_INLINE Array quantile(const Array& x, const Array& q, const Axes& axes, Dims dims) {
  return detail::ranking::quantiles("quantile", x, q, axes, dims, detail::ranking::NaNs::win);
}
KILN_INLINE Array median(const Array& x, const Axes& axes, Dims dims) {
  return detail::ranking::quantiles("median", x, 0.5, axes, dims, detail::ranking::NaNs::win);
}
KILN_INLINE Array nanquantile(const Array& x, const Array& q, const Axes& axes, Dims dims) {
  return detail::ranking::quantiles("nanquantile", x, q, axes, dims, detail::ranking::NaNs::left_out);
}
KILN_INLINE Array nanmedian(const Array& x, const Axes& axes, Dims dims) {
  return detail::ranking::quantiles("nanmedian", x, 0.5, axes, dims, detail::ranking::NaNs::left_out);
}

}  // namespace kiln
