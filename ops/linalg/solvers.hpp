// What runs on the device, and does not wait. A matrix that is singular, or not positive definite, spoils the result as
// a bad index does: each read or save throws LinAlgError, with its row-major place in the batch.
//
// Each derivative is made of these same functions, so it can be differentiated again, and reuses the factors.
#pragma once

#include <limits>

#include "../../compiler/kernels/scatter.hpp"
#include "../core/rule.hpp"
#include "../indexing/indexing.hpp"
#include "../product/matmul.hpp"
#include "../reduce/reductions.hpp"
#include "batch.hpp"
#include "blocked.hpp"

namespace kiln {

namespace detail::factoring {

inline double epsilon_of(DType dtype) {
  return dtype == f64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

inline Array symmetric_part(const Array& x) { return (x + matrix_transpose(x)) / 2; }

inline Array solved_by_triangle(const char* op, const Array& t, const Array& b, Triangle triangle,
                                Diagonal diagonal = Diagonal::stored) {
  if (b.size() == 0) return b;
  const Array x = substituted(op, stop_gradient(t), stop_gradient(b), triangle, diagonal);
  return with_derivative(x, {t, b}, [=](const Backward& back) {
    const bool lower = triangle == Triangle::lower;
    const Array of_b = solved_by_triangle(op, matrix_transpose(back.inputs[0]), back.cotangent(),
                                          lower ? Triangle::upper : Triangle::lower, diagonal);
    if (!back.wanted[0]) return Arrays{Array(), of_b};
    const Array of_t = -matmul(of_b, matrix_transpose(back.output()));
    const int skipped = diagonal == Diagonal::unit ? 1 : 0;
    return Arrays{lower ? tril(of_t, -skipped) : triu(of_t, skipped), of_b};
  });
}

/// x t^-T, for an upper triangle.
inline Array over_transposed(const char* op, const Array& x, const Array& t) {
  return matrix_transpose(solved_by_triangle(op, t, matrix_transpose(x), Triangle::upper));
}

inline Array lower_factor(const Array& a) {
  if (a.size() == 0) return a;
  return with_derivative(cholesky_factor(stop_gradient(a)), {a}, [](const Backward& back) {
    const Array upper = matrix_transpose(back.output()), inner = matmul(upper, back.cotangent());
    const Array middle = where(on_diagonal(inner.shape()), inner / 2, tril(inner));
    const Array half_way = solved_by_triangle("cholesky", upper, middle, Triangle::upper);
    return Arrays{symmetric_part(over_transposed("cholesky", half_way, upper))};
  });
}

/// Matrices, through which gradients flow, and their factors, through which none does.
struct Factored {
  Array a;
  Lu lu;

  static Factored of(const Array& a) { return {a, eliminated(stop_gradient(a))}; }
  static Factored of(const Backward& back) { return {back.inputs[0], {back.inputs[1], back.inputs[2]}}; }

  /// With a or its transpose.
  Array solved(const char* op, const Array& b, bool transposed) const {
    const Array rows = astype(lu.order(_, range(_, -1), newaxis), i64);
    const Array factors = transposed ? matrix_transpose(lu.factors) : lu.factors;
    Array x = transposed ? stop_gradient(b) : gather_along(op, stop_gradient(b), rows);
    x = substituted(op, factors, x, Triangle::lower, transposed ? Diagonal::stored : Diagonal::unit);
    x = substituted(op, factors, x, Triangle::upper, transposed ? Diagonal::unit : Diagonal::stored);
    if (transposed) x = scatter_along(op, ScatterMode::assign, constant_like(x, 0), rows, x);
    return with_derivative(x, {a, lu.factors, lu.order, b}, [=](const Backward& back) {
      const Array of_b = of(back).solved(op, back.cotangent(), !transposed);
      const Array &left = transposed ? back.output() : of_b, &right = transposed ? of_b : back.output();
      return Arrays{back.wanted[0] ? -matmul(left, matrix_transpose(right)) : Array(), Array(), Array(), of_b};
    });
  }

  Array inverse(const char* op) const { return solved(op, identity_like(a), false); }

  /// That of the order of the rows: 1 or -1.
  Array parity() const { return astype(1 - lu.order(_, -1) % 2 * 2, a.dtype()); }

  /// The factors of a regular matrix within a rounding error of this one, which has the same cofactors.
  Factored made_regular() const {
    const Array pivots = abs(diagonal(lu.factors));
    const Array least = fold("det", Op::minimum, where(pivots == 0, INFINITY, pivots), -1, keepdims)(ellipsis, newaxis);
    const Array tiny = where(isinf(least), 1, least) * epsilon_of(a.dtype());
    return {a, {where(on_diagonal(a.shape()) && lu.factors == 0, tiny, lu.factors), lu.order}};
  }

  Array determinant() const {
    const Array value = prod(diagonal(lu.factors), -1) * parity();
    return with_derivative(where(value == 0, 0, value), {a, lu.factors, lu.order}, [](const Backward& back) {
      const Factored regular = of(back).made_regular();
      const Array scale = (back.cotangent() * regular.determinant())(_, newaxis, newaxis);
      return Arrays{scale * matrix_transpose(regular.inverse("the gradient of det"))};
    });
  }

  Array log_of_determinant() const {
    return with_derivative(sum(log(abs(diagonal(lu.factors))), -1), {a, lu.factors, lu.order},
                           [](const Backward& back) {
                             return Arrays{back.cotangent()(_, newaxis, newaxis) *
                                           matrix_transpose(of(back).inverse("the gradient of slogdet"))};
                           });
  }
};

}  // namespace detail::factoring

namespace linalg {

/// The factor L of a = L L^T, or its transpose. Only that triangle of `a` is read. The gradient is symmetric.
inline Array cholesky(const Array& a, Triangle triangle = Triangle::lower) {
  using namespace detail::factoring;
  const Batch batch = Batch::of_squares("cholesky", a);
  const auto turned = [=](const Array& x) { return triangle == Triangle::upper ? matrix_transpose(x) : x; };
  return batch.restored(turned(lower_factor(turned(batch.matrices))));
}

/// The x of a x = b. `b` is one vector, or [..., n, m].
inline Array solve(const Array& a, const Array& b) {
  using namespace detail::factoring;
  square_shape("solve", a);
  const System system("solve", a, b);
  if (system.sides().size() == 0) return system.restored(system.sides());
  return system.restored(Factored::of(system.matrices()).solved("solve", system.sides(), false));
}

/// The same for one triangle of `a`, of which nothing else is read.
inline Array solve_triangular(const Array& a, const Array& b, Triangle triangle, Diagonal diagonal = Diagonal::stored) {
  using namespace detail::factoring;
  square_shape("solve_triangular", a);
  const System system("solve_triangular", a, b);
  return system.restored(solved_by_triangle("solve_triangular", system.matrices(), system.sides(), triangle, diagonal));
}

inline Array inv(const Array& a) {
  using namespace detail::factoring;
  const Batch batch = Batch::of_squares("inv", a);
  return batch.restored(a.size() == 0 ? batch.matrices : Factored::of(batch.matrices).inverse("inv"));
}

inline Array det(const Array& a) {
  using namespace detail::factoring;
  const Batch batch = Batch::of_squares("det", a);
  return batch.restored(a.size() == 0 ? prod(batch.matrices, {1, 2}) : Factored::of(batch.matrices).determinant());
}

struct SignAndLog {
  Array sign, logabsdet;
};

/// A singular matrix gives 0 and minus infinity.
inline SignAndLog slogdet(const Array& a) {
  using namespace detail::factoring;
  const Batch batch = Batch::of_squares("slogdet", a);
  if (a.size() == 0) return {det(a), log(det(a))};
  const Factored factored = Factored::of(batch.matrices);
  return {batch.restored(prod(sign(diagonal(factored.lu.factors)), -1) * factored.parity()),
          batch.restored(factored.log_of_determinant())};
}

}  // namespace linalg
}  // namespace kiln
