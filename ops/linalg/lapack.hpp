// Decompositions on the host, by LAPACK in f64, of matrices [batch, m, n]. Each evaluates and waits, and has no
// gradient. A matrix that is not finite gives NaN.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <functional>
#include <new>
#include <span>
#include <string_view>
#include <vector>

// Without these, LAPACKE includes C's <complex.h>, which makes a macro of `I`.
#ifndef lapack_complex_float
#define lapack_complex_float std::complex<float>
#endif
#ifndef lapack_complex_double
#define lapack_complex_double std::complex<double>
#endif
#include <lapacke.h>

#include "../../compiler/base/format.hpp"
#include "../core/creation.hpp"
#include "../core/transfer.hpp"
#include "batch.hpp"

namespace kiln::detail::factoring {

/// Makes the factors of one row-major matrix, which it may overwrite, and returns LAPACK's `info`.
using HostFactoring = std::function<lapack_int(lapack_int m, lapack_int n, double* matrix, std::span<double*> factors)>;

/// `shapes` are those of one matrix's factors.
inline Arrays on_host(std::string_view op, const Array& a, const std::vector<Shape>& shapes,
                      const HostFactoring& factor) {
  constexpr int64_t longest_side = 23'000;  // past it, LAPACK's workspaces of 4 n^2 overflow its integers
  const Shape shape = a.shape();
  const int64_t batch = shape[0], m = shape[1], n = shape[2];
  const auto too_large = [](const Shape& each) { return each.elements() > INT32_MAX; };
  if (std::min(m, n) > longest_side || std::max(m, n) > INT32_MAX || too_large({m, n}) ||
      std::ranges::any_of(shapes, too_large)) {
    throw ShapeError(formatted(
        "{}: a matrix of {} is too large for LAPACK, which takes a shorter side of {} and factors below 2^31 elements.",
        op, Shape{m, n}, longest_side));
  }

  std::vector<double> matrices = a.to_vector<double>();
  std::vector<std::vector<double>> results;
  for (const Shape& each : shapes) results.emplace_back(batch * each.elements(), NAN);
  std::vector<double*> factors(shapes.size());
  for (int64_t place = 0; place < batch; ++place) {
    const std::span matrix = std::span(matrices).subspan(place * m * n, m * n);
    if (!std::ranges::all_of(matrix, [](double x) { return std::isfinite(x); })) continue;
    for (size_t k = 0; k < shapes.size(); ++k) factors[k] = results[k].data() + place * shapes[k].elements();
    const lapack_int info = factor(m, n, matrix.data(), factors);
    if (info == LAPACK_WORK_MEMORY_ERROR || info == LAPACK_TRANSPOSE_MEMORY_ERROR) throw std::bad_alloc();
    if (info != 0) {
      throw LinAlgError(
          formatted("{}: matrix {} of the batch does not converge: LAPACK gave the code {}.", op, place, info));
    }
  }

  const DeviceScope scope(kiln::device_of(a));
  Arrays arrays;
  for (size_t k = 0; k < shapes.size(); ++k) arrays.push_back(array(results[k], joined({batch}, shapes[k]), a.dtype()));
  return arrays;
}

/// LAPACK leaves the orthogonal factor of an empty matrix unwritten.
inline lapack_int set_identity(double* matrix, int64_t rows, int64_t columns) {
  for (int64_t k = 0; k < rows * columns; ++k) matrix[k] = k / columns == k % columns ? 1 : 0;
  return 0;
}

/// Q [m, kept] and R [kept, n].
inline Arrays host_qr(const Array& a, bool complete) {
  const int64_t rows = a.shape()[1], columns = a.shape()[2], kept = complete ? rows : std::min(rows, columns);
  return on_host("qr", a, {{rows, kept}, {kept, columns}},
                 [=](lapack_int m, lapack_int n, double* matrix, auto factors) {
                   double *const q = factors[0], *const r = factors[1];
                   set_identity(q, m, kept);
                   const lapack_int reflectors = std::min(m, n);
                   if (reflectors == 0) return lapack_int{0};
                   std::vector<double> scales(reflectors);
                   if (const lapack_int info = LAPACKE_dgeqrf(LAPACK_ROW_MAJOR, m, n, matrix, n, scales.data()))
                     return info;
                   for (int64_t k = 0; k < kept * n; ++k) r[k] = k / n <= k % n ? matrix[k] : 0;
                   for (int64_t i = 0; i < m; ++i) std::copy_n(matrix + i * n, reflectors, q + i * kept);
                   return LAPACKE_dorgqr(LAPACK_ROW_MAJOR, m, kept, reflectors, q, kept, scales.data());
                 });
}

/// Ascending values, and with `vectors` those as columns.
inline Arrays host_eigh(std::string_view op, const Array& a, bool vectors) {
  const int64_t side = a.shape()[1];
  std::vector<Shape> shapes{{side}};
  if (vectors) shapes.push_back({side, side});
  return on_host(op, tril(a), shapes, [=](lapack_int /*m*/, lapack_int n, double* matrix, auto factors) {
    if (n == 0) return lapack_int{0};
    const lapack_int info = LAPACKE_dsyevd(LAPACK_ROW_MAJOR, vectors ? 'V' : 'N', 'L', n, matrix, n, factors[0]);
    if (vectors) std::copy_n(matrix, side * side, factors[1]);
    return info;
  });
}

/// By LAPACK's letters.
enum class SingularVectors : char { none = 'N', reduced = 'S', full = 'A' };

/// Descending values, then U and V^T, which are empty if none are asked for.
inline Arrays host_svd(std::string_view op, const Array& a, SingularVectors vectors) {
  const int64_t rows = a.shape()[1], columns = a.shape()[2], count = std::min(rows, columns);
  const auto kept = [&](int64_t all) {
    return vectors == SingularVectors::full ? all : vectors == SingularVectors::reduced ? count : 0;
  };
  const int64_t left = kept(rows), right = kept(columns);
  return on_host(op, a, {{count}, {rows, left}, {right, columns}},
                 [=](lapack_int m, lapack_int n, double* matrix, auto factors) {
                   if (count == 0) return set_identity(factors[1], m, left), set_identity(factors[2], right, n);
                   return LAPACKE_dgesdd(LAPACK_ROW_MAJOR, static_cast<char>(vectors), m, n, matrix, n, factors[0],
                                         factors[1], std::max<int64_t>(left, 1), factors[2], n);
                 });
}

}  // namespace kiln::detail::factoring
