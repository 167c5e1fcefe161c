// The orthogonal decompositions. LAPACK computes them on the host, so they evaluate and wait. Their gradients are
// ordinary array code, on the device.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "../../compiler/base/format.hpp"
#include "../indexing/concat.hpp"
#include "lapack.hpp"
#include "solvers.hpp"

namespace kiln {

namespace detail::factoring {

/// The gradient of the matrices, from that of one of their factors.
using Pullback = Array (*)(const Arrays& factors, size_t which, const Array& cotangent);

/// Each factor gets a rule of its own, so one that is not used adds no term, which might divide by 0.
inline Arrays differentiable(const Array& a, Arrays factors, Pullback pullback) {
  Arrays inputs = factors;
  inputs.insert(inputs.begin(), a);
  for (size_t k = 0; k < factors.size(); ++k) {
    factors[k] = with_derivative(factors[k], inputs, [=](const Backward& back) {
      const Arrays again = differentiable(back.inputs[0], {back.inputs.begin() + 1, back.inputs.end()}, pullback);
      return Arrays{pullback(again, k, back.cotangent())};
    });
  }
  return factors;
}

/// x / y, but 0 / 0 is 0: a vector that the result does not use may belong to a repeated value.
inline Array share_of(const Array& x, const Array& y) { return x / where(x == 0 && y == 0, 1, y); }

/// Element (i, j) over values[j] - values[i], and 0 on the diagonal.
inline Array over_gaps(const Array& x, const Array& values) {
  return share_of(where(on_diagonal(x.shape()), 0, x), values(_, newaxis) - values(_, _, newaxis));
}

inline void require_reduced(const char* op, const Array& factor, int64_t count) {
  if (factor.shape()[2] == count) return;
  throw Error(formatted(
      "{}: a full orthogonal factor has no gradient, since its further vectors are arbitrary. Use the reduced one.",
      op));
}

inline Array qr_pullback(const Arrays& factors, size_t which, const Array& cotangent) {
  const int64_t count = std::min(factors[0].shape()[1], factors[1].shape()[2]);
  if (which == 0) require_reduced("qr", factors[0], count);
  const Index kept = range(_, count), rest = range(count, _);
  const Array q = factors[0](_, _, kept), r = factors[1](_, kept, kept), beside = factors[1](_, kept, rest);
  // The columns beside the triangle are Q^T times their own.
  const Array of_beside = which == 1 ? cotangent(_, kept, rest) : constant_like(beside, 0);
  const Array of_q = which == 0 ? cotangent : matmul(q, matmul(beside, matrix_transpose(of_beside)));
  Array inner = -matmul(matrix_transpose(of_q), q);
  if (which == 1) inner += matmul(r, matrix_transpose(cotangent(_, kept, kept)));
  const Array mirrored = tril(inner) + matrix_transpose(tril(inner, -1));
  return concat({over_transposed("the gradient of qr", of_q + matmul(q, mirrored), r), matmul(q, of_beside)}, -1);
}

inline Array eigh_pullback(const Arrays& factors, size_t which, const Array& cotangent) {
  const Array &vectors = factors[1], rows = matrix_transpose(vectors);
  if (which == 0) return matmul(vectors * cotangent(_, newaxis), rows);
  return matmul(vectors, matmul(symmetric_part(over_gaps(matmul(rows, cotangent), factors[0])), rows));
}

/// From the gradient of U. That of V gives the transpose in the same way.
inline Array through_left_vectors(const Array& u, const Array& s, const Array& vh, const Array& cotangent) {
  require_reduced("svd", cotangent, s.shape()[1]);
  const Array inner = matmul(matrix_transpose(u), cotangent);
  const Array turns = share_of(over_gaps(inner, s), s(_, newaxis) + s(_, _, newaxis));
  Array left = matmul(u, (turns + matrix_transpose(turns)) * s(_, newaxis));
  if (u.shape()[1] > u.shape()[2]) left += share_of(cotangent - matmul(u, inner), s(_, newaxis));
  return matmul(left, vh);
}

inline Array svd_pullback(const Arrays& factors, size_t which, const Array& cotangent) {
  const Index kept = range(_, factors[0].shape()[1]);
  const Array &s = factors[0], u = factors[1](_, _, kept), vh = factors[2](_, kept);
  if (which == 0) return matmul(u * cotangent(_, newaxis), vh);
  if (which == 1) return through_left_vectors(u, s, vh, cotangent);
  return matrix_transpose(
      through_left_vectors(matrix_transpose(vh), s, matrix_transpose(u), matrix_transpose(cotangent)));
}

inline Arrays eigenpairs(const Array& a) { return differentiable(a, host_eigh("eigh", a, true), eigh_pullback); }

inline Arrays singular_triples(const Array& a, SingularVectors vectors) {
  return differentiable(a, host_svd("svd", a, vectors), svd_pullback);
}

/// The vectors are computed only if a gradient asks for them.
inline Array singular_values(std::string_view op, const Array& a) {
  return with_derivative(host_svd(op, a, SingularVectors::none)[0], {a}, [](const Backward& back) {
    return Arrays{svd_pullback(singular_triples(back.inputs[0], SingularVectors::reduced), 0, back.cotangent())};
  });
}

}  // namespace detail::factoring

namespace linalg {

/// Of an m x n matrix, an orthogonal factor has min(m, n) vectors, or is square.
enum class Factors : uint8_t { reduced, full };

struct Qr {
  Array q, r;
};

inline Qr qr(const Array& a, Factors size = Factors::reduced) {
  using namespace detail::factoring;
  const Batch batch("qr", a);
  const Arrays factors = differentiable(batch.matrices, host_qr(batch.matrices, size == Factors::full), qr_pullback);
  return {batch.restored(factors[0]), batch.restored(factors[1])};
}

struct Eigenpairs {
  Array values;   // ascending
  Array vectors;  // as columns
};

/// Of symmetric matrices, of which only the lower triangle is read. The gradient is symmetric.
inline Eigenpairs eigh(const Array& a) {
  using namespace detail::factoring;
  const Batch batch = Batch::of_squares("eigh", a);
  const Arrays factors = eigenpairs(batch.matrices);
  return {batch.restored(factors[0]), batch.restored(factors[1])};
}

inline Array eigvalsh(const Array& a) {
  using namespace detail;
  using namespace detail::factoring;
  const Batch batch = Batch::of_squares("eigvalsh", a);
  const Array values = host_eigh("eigvalsh", batch.matrices, false)[0];
  return batch.restored(with_derivative(values, {batch.matrices}, [](const Backward& back) {
    return Arrays{eigh_pullback(eigenpairs(back.inputs[0]), 0, back.cotangent())};
  }));
}

struct Svd {
  Array u, s, vh;  // `s` descends
};

inline Svd svd(const Array& a, Factors size = Factors::reduced) {
  using namespace detail::factoring;
  const Batch batch("svd", a);
  const Arrays factors =
      singular_triples(batch.matrices, size == Factors::full ? SingularVectors::full : SingularVectors::reduced);
  return {batch.restored(factors[1]), batch.restored(factors[0]), batch.restored(factors[2])};
}

inline Array svdvals(const Array& a) {
  const detail::factoring::Batch batch("svdvals", a);
  return batch.restored(detail::factoring::singular_values("svdvals", batch.matrices));
}

}  // namespace linalg
}  // namespace kiln
