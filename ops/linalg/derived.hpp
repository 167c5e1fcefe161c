// What follows from the solvers and the decompositions, and the standard's names for what the core already has.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

#include "../../compiler/base/format.hpp"
#include "../product/autocast.hpp"
#include "../product/tensors.hpp"
#include "../reduce/statistics.hpp"
#include "decompositions.hpp"
#include "solvers.hpp"

namespace kiln {

namespace detail::factoring {

inline double usual_tolerance(const Array& a) {
  return static_cast<double>(std::max(a.shape()[1], a.shape()[2])) * epsilon_of(a.dtype());
}

/// What rounding the elements, and then LAPACK in f64, can make of a singular value of 0. The usual tolerance would
/// drop most of a regression on a million rows of f32.
inline double close_tolerance(const Array& a) {
  const auto m = static_cast<double>(a.shape()[1]), n = static_cast<double>(a.shape()[2]);
  return std::max(std::min(m, n) * epsilon_of(a.dtype()), std::max(m, n) * epsilon_of(f64));
}

/// Which of the singular values `s` of a batch count.
inline Array significant(std::string_view op, const Batch& batch, const Array& s, const Array& rtol) {
  const Array share = reshaped(conform(op, rtol, s.dtype(), batch.axes, &s), {s.shape()[0], 1});
  return s > share * s(_, range(_, 1));
}

inline Array rank_of(const Array& s, const Array& kept) {
  return where(any(isnan(s), -1), -1, count_nonzero(kept, -1));
}

/// That of the pseudo-inverse `p` of `a`, while its rank stays. No product is larger than `a`.
inline Array pinv_pullback(const Array& a, const Array& p, const Array& cotangent) {
  const Array pt = matrix_transpose(p), gt = matrix_transpose(cotangent);
  if (a.shape()[1] < a.shape()[2]) return matrix_transpose(pinv_pullback(matrix_transpose(a), pt, gt));
  const Array pg = matmul(p, gt);
  return matmul(gt - matmul(a, pg), matmul(p, pt)) + matmul(pt, pg - matmul(pg, matmul(p, a)) - matrix_transpose(pg));
}

struct PseudoInverse {
  PseudoInverse(std::string_view op, const Batch& batch, const Array& rtol) {
    const Autocast off(f32);
    const Array& a = batch.matrices;
    const Arrays factors = host_svd(op, a, SingularVectors::reduced);
    const Array &s = factors[0], kept = significant(op, batch, s, rtol);
    const Array scaled = where(kept(_, newaxis), matrix_transpose(factors[2]) / s(_, newaxis), 0);
    // Unlike the gradient of the singular vectors, this one is finite where values repeat.
    matrices = with_derivative(matmul(scaled, matrix_transpose(factors[1])), {a}, [](const Backward& back) {
      return Arrays{pinv_pullback(back.inputs[0], back.output(), back.cotangent())};
    });
    values = differentiable(a, factors, svd_pullback)[0];
    ranks = rank_of(s, kept);
  }

  Array matrices, values, ranks;
};

/// The largest of `sizes` [batch, count], or with a negative order the least. Of none it is 0.
inline Array extreme(const Array& sizes, double order) {
  if (sizes.shape()[1] == 0) return sum(sizes, -1);
  return fold("matrix_norm", order > 0 ? Op::maximum : Op::minimum, sizes, -1, Dims::drop);
}

inline Array with_matrix_dims(const Array& x, Dims dims) {
  return dims == keepdims ? x(ellipsis, newaxis, newaxis) : x;
}

}  // namespace detail::factoring

namespace linalg {

using kiln::cross;
using kiln::diagonal;
using kiln::matmul;
using kiln::matrix_transpose;
using kiln::outer;
using kiln::tensordot;
using kiln::trace;
using kiln::vecdot;

inline Array vector_norm(const Array& x, const Axes& axes = {}, Dims dims = Dims::drop, double order = 2) {
  return norm(x, axes, dims, order);
}

enum class Norm : uint8_t { frobenius, nuclear };

inline Array matrix_norm(const Array& a, Norm kind = Norm::frobenius, Dims dims = Dims::drop) {
  using namespace detail::factoring;
  const Batch batch("matrix_norm", a);
  const Array norms =
      kind == Norm::nuclear ? sum(singular_values("matrix_norm", batch.matrices), -1) : norm(batch.matrices, {1, 2});
  return with_matrix_dims(batch.restored(norms), dims);
}

/// Of order 1, 2 or infinity: the largest sum of a column, singular value, or sum of a row. A minus gives the least.
inline Array matrix_norm(const Array& a, double order, Dims dims = Dims::drop) {
  using namespace detail::factoring;
  const Batch batch("matrix_norm", a);
  if (std::abs(order) != 1 && std::abs(order) != 2 && !std::isinf(order))
    throw Error(
        detail::formatted("matrix_norm: the order must be 1, 2 or INFINITY, or minus one of those, not {}.", order));
  const Array sizes = std::abs(order) == 2 ? singular_values("matrix_norm", batch.matrices)
                                           : sum(abs(batch.matrices), std::isinf(order) ? 2 : 1);
  return with_matrix_dims(batch.restored(extreme(sizes, order)), dims);
}

/// By repeated squaring. Integers stay integers, unless the power is negative.
inline Array matrix_power(const Array& a, Int power) {
  using namespace detail::factoring;
  square_shape("matrix_power", a);
  const int64_t signed_count = detail::exactly("matrix_power", power);
  if (signed_count == 0) return astype(identity_like(a), a.dtype());
  const Autocast off(f32);
  const Array base = signed_count < 0 ? inv(a) : a;
  Array square = detail::is_half(base.dtype()) ? astype(base, f32) : base, result;
  const auto bits = static_cast<uint64_t>(signed_count);
  for (uint64_t count = signed_count < 0 ? 0 - bits : bits; count > 0; count /= 2) {
    if (count % 2 == 1) result = result.has_value() ? matmul(result, square) : square;
    if (count > 1) square = matmul(square, square);
  }
  return astype(result, base.dtype());
}

// In these, a singular value counts if it is above `rtol` times the largest. That broadcasts over the batch, and is by
// default max(m, n) times the epsilon of f32 or f64.

/// As i64. It is -1 for a matrix that is not finite.
inline Array matrix_rank(const Array& a, const std::optional<Array>& rtol = {}) {
  using namespace detail::factoring;
  const Batch batch("matrix_rank", a);
  const Array s = singular_values("matrix_rank", batch.matrices);
  const Array kept = significant("matrix_rank", batch, s, rtol.value_or(usual_tolerance(batch.matrices)));
  return batch.restored(rank_of(s, kept));
}

inline Array pinv(const Array& a, const std::optional<Array>& rtol = {}) {
  using namespace detail::factoring;
  const Batch batch("pinv", a);
  return batch.restored(PseudoInverse("pinv", batch, rtol.value_or(usual_tolerance(batch.matrices))).matrices);
}

struct LeastSquares {
  Array solution;   // the shortest x that minimises |a x - b|
  Array residuals;  // the square of that, for each right-hand side
  Array rank, singular_values;
};

/// `b` is as solve()'s. For f32, `rtol` is by default only min(m, n) times the epsilon.
inline LeastSquares lstsq(const Array& a, const Array& b, const std::optional<Array>& rtol = {}) {
  using namespace detail::factoring;
  const Autocast off(f32);
  const System system("lstsq", a, b);
  const PseudoInverse inverse("lstsq", system.batch(), rtol.value_or(close_tolerance(system.matrices())));
  const Array x = matmul(inverse.matrices, system.sides());
  const Array residuals = sum(square(matmul(system.matrices(), x) - system.sides()), 1, keepdims);
  return {system.restored(x), squeeze(system.restored(residuals), b.ndim() == 1 ? -1 : -2),
          system.batch().restored(inverse.ranks), system.batch().restored(inverse.values)};
}

}  // namespace linalg
}  // namespace kiln
