#pragma once

#include <algorithm>
#include <string_view>

#include "../../compiler/base/format.hpp"
#include "../arrange/rearrange.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/between.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../indexing/concat.hpp"
#include "../product/autocast.hpp"
#include "../product/matmul.hpp"
#include "../reduce/statistics.hpp"
#include "covariance.hpp"

namespace kiln {

namespace detail::covarying {

/// Rows of f32 or f64 with the same deviations. With `in_f64`, integers keep as many digits as that has.
inline Array variables(std::string_view op, const Array& x, bool in_f64 = false) {
  if (x.ndim() == 0) throw ShapeError(formatted("{}: an array with no axes has no observations.", op));
  const Array rows = x.ndim() == 1 ? expand_dims(x) : x;
  if (in_f64 && is_integer(x.dtype())) return Gap::of(op, rows, fold(op, Op::minimum, rows, -1, keepdims), f64).whole;
  return spread_alike(op, rows, -1);
}

inline Array joined(std::string_view op, const Array& x, const Array& y) {
  const bool in_f64 = float_result(op, {&x, &y}) == f64;
  const Array first = variables(op, x, in_f64), second = variables(op, y, in_f64);
  Shape others = second.shape();
  others[-2] = first.shape()[-2];
  if (others != first.shape()) {
    throw ShapeError(
        formatted("{}: {} and {} must have the same batch and number of observations.", op, x.shape(), y.shape()));
  }
  return concat({first, second}, -2);
}

/// Of each row with each. A matrix product adds its terms in turn, and so loses digits over millions of them. Blocks
/// are therefore multiplied apart and then summed; they are so long that their products are small beside the rows.
inline Array products_of(const Array& rows) {
  const Autocast off(f32);
  const Shape shape = rows.shape();
  const int64_t count = shape[-2], length = std::max<int64_t>(4096, 4 * count), blocks = shape[-1] / length;
  const auto in_turn = [](const Array& part) { return matmul(part, matrix_transpose(part)); };
  if (blocks < 2 || rows.size() == 0) return in_turn(rows);
  const Array cut = swapaxes(reshape(rows(ellipsis, range(_, blocks * length)), {-1, count, blocks, length}), 1, 2);
  const Array rest = in_turn(rows(ellipsis, range(blocks * length, _)));
  return reshaped(sum(in_turn(cut), 1), rest.shape()) + rest;
}

inline Array covariances(const Array& rows, double correction) {
  const Deviations deviations("cov", rows, -1);
  const Array &each = deviations.each, power = logb(deviations.scale);
  const double divisor = std::max(static_cast<double>(deviations.count) - correction, 0.0);
  // The product of two scales may be out of range, so the gradient must not pass through it.
  return with_derivative(ldexp(products_of(each) / divisor, -(power + matrix_transpose(power))),
                         {rows, each, deviations.scale}, [divisor](const Backward& back) {
                           const Array both = (back.cotangent() + matrix_transpose(back.cotangent())) / divisor;
                           return Arrays{matmul(both, back.inputs[1] / back.inputs[2])};
                         });
}

/// The scales cancel.
inline Array correlations(const Array& rows) {
  const Array each = Deviations("corrcoef", rows, -1).each, products = products_of(each);
  const Array lengths = expand_dims(sqrt(diagonal(products)), -1);
  return clip(products / (lengths * matrix_transpose(lengths)), -1, 1);
}

inline Array of_one(const Array& result, const Array& x) {
  return rounded_like(x.ndim() == 1 ? reshaped(result, {}) : result, x);
}

}  // namespace detail::covarying

KILN_INLINE Array cov(const Array& x, double correction) {
  using namespace detail::covarying;
  return of_one(covariances(variables("cov", x), correction), x);
}

KILN_INLINE Array cov(const Array& x, const Array& y, double correction) {
  using namespace detail::covarying;
  return astype(covariances(joined("cov", x, y), correction), detail::float_result("cov", {&x, &y}));
}

KILN_INLINE Array corrcoef(const Array& x) {
  using namespace detail::covarying;
  return of_one(correlations(variables("corrcoef", x)), x);
}

KILN_INLINE Array corrcoef(const Array& x, const Array& y) {
  using namespace detail::covarying;
  return astype(correlations(joined("corrcoef", x, y)), detail::float_result("corrcoef", {&x, &y}));
}

}  // namespace kiln
