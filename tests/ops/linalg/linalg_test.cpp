// Results are held against identities that the host multiplies out, and gradients against finite differences.
#include <algorithm>
#include <cmath>
#include <kiln/linalg.hpp>
#include <random>
#include <string>
#include <vector>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::linalg;
using namespace kiln::test;

namespace {

/// A batch of matrices on the host.
struct Matrices {
  Matrices(int64_t count, int64_t m, int64_t n) : batch(count), rows(m), columns(n), values(count * m * n) {}
  Matrices(const Array& x)
      : batch(x.size() / (x.shape()[-2] * x.shape()[-1])),
        rows(x.shape()[-2]),
        columns(x.shape()[-1]),
        values(x.to_vector<double>()) {}

  template <class F>
  static Matrices of(int64_t count, int64_t m, int64_t n, F element) {
    Matrices result(count, m, n);
    for (int64_t k = 0; k < count * m * n; ++k) result.values[k] = element(k / n / m, k / n % m, k % n);
    return result;
  }

  /// A single matrix stands for any batch.
  double operator()(int64_t b, int64_t i, int64_t j) const { return values[(b % batch * rows + i) * columns + j]; }
  Matrices turned() const {
    return of(batch, columns, rows, [&](auto b, auto i, auto j) { return (*this)(b, j, i); });
  }
  Array on_device(DType dtype = f64) const { return array(values, {batch, rows, columns}, dtype); }

  int64_t batch, rows, columns;
  std::vector<double> values;
};

Matrices operator*(const Matrices& x, const Matrices& y) {
  REQUIRE(x.columns == y.rows);
  return Matrices::of(std::max(x.batch, y.batch), x.rows, y.columns, [&](auto b, auto i, auto j) {
    const double *row = &x.values[(b % x.batch * x.rows + i) * x.columns],
                 *column = &y.values[b % y.batch * y.rows * y.columns + j];
    double total = 0;
    for (int64_t k = 0; k < x.columns; ++k) total += row[k] * column[k * y.columns];
    return total;
  });
}

/// NaN if either holds one.
double distance(const Matrices& x, const Matrices& y) {
  REQUIRE((x.rows == y.rows && x.columns == y.columns && x.batch % y.batch == 0));
  double worst = 0;
  for (size_t k = 0; k < x.values.size() && !std::isnan(worst); ++k) {
    if (const double gap = std::abs(x.values[k] - y.values[k % y.values.size()]); !(gap <= worst)) worst = gap;
  }
  return worst;
}

/// Of 12 bits and never 0. It is the same whichever cases run.
Matrices noise(int64_t batch, int64_t m, int64_t n) {
  std::mt19937 engine(batch + 10 * m + 1000 * n);
  return Matrices::of(batch, m, n, [&](auto...) { return static_cast<double>(engine() % 4096 | 1) / 2048 - 1; });
}

Matrices identity(int64_t n) {
  return Matrices::of(1, n, n, [](auto, auto i, auto j) { return i == j; });
}

Matrices diagonal_of(const Array& vectors) {
  const auto values = vectors.to_vector<double>();
  const int64_t n = vectors.shape()[-1];
  return Matrices::of(vectors.size() / n, n, n, [&](auto b, auto i, auto j) { return i == j ? values[b * n + i] : 0; });
}

/// Symmetric, with a diagonal that outweighs the rest.
Matrices definite(int64_t batch, int64_t n) {
  const Matrices x = noise(batch, n, n);
  const double shift = std::ceil(4 * std::sqrt(n));
  return Matrices::of(batch, n, n, [&](auto b, auto i, auto j) { return x(b, i, j) + x(b, j, i) + (i == j) * shift; });
}

/// With NaN in the other triangle.
Matrices only(Triangle triangle, const Matrices& x, double other = NAN) {
  return Matrices::of(x.batch, x.rows, x.columns, [&](auto b, auto i, auto j) {
    return (triangle == Triangle::lower ? j <= i : j >= i) ? x(b, i, j) : other;
  });
}

/// By plain elimination.
double host_det(const Matrices& x, int64_t b) {
  const int64_t n = x.rows;
  std::vector<double> a(x.values.begin() + b * n * n, x.values.begin() + (b + 1) * n * n);
  double product = 1;
  for (int64_t j = 0; j < n; ++j) {
    int64_t pivot = j;
    for (int64_t i = j; i < n; ++i) pivot = std::abs(a[i * n + j]) > std::abs(a[pivot * n + j]) ? i : pivot;
    if (pivot != j) std::swap_ranges(&a[j * n], &a[j * n] + n, &a[pivot * n]), product = -product;
    product *= a[j * n + j];
    for (int64_t i = j + 1; i < n; ++i) {
      for (int64_t k = n - 1; k >= j; --k) a[i * n + k] -= a[i * n + j] / a[j * n + j] * a[j * n + k];
    }
  }
  return product;
}

void check_solvers(int64_t batch, int64_t n, DType dtype) {
  INFO(batch << " of " << n << " in " << dtype);
  const double tolerance = static_cast<double>(n) * (dtype == f64 ? 1e-14 : 4e-6);
  const Matrices a = noise(batch, n, n), b = noise(batch, n, 35), positive = definite(batch, n);
  const Array x = solve(a.on_device(dtype), b.on_device(dtype));
  const Array factor = cholesky(only(Triangle::lower, positive).on_device(dtype));
  eval(x, factor);
  const Matrices solution = x, l = factor;
  const double size = std::abs(std::ranges::max(solution.values, {}, [](double v) { return std::abs(v); }));
  CHECK(distance(a * solution, b) < tolerance * std::max(size, 1.0));
  CHECK(distance(l * l.turned(), positive) < tolerance);
  CHECK(distance(l, only(Triangle::lower, l, 0)) == 0);
}

bool has_f64() { return current_device().features().f64; }

Array symmetrised(const Array& x) { return (x + matrix_transpose(x)) / 2; }

/// The error of the first derivatives or of the second, whichever is larger.
double error_of_two_orders(const Mapping& f, const Matrices& at) {
  const double first = gradient_error(f, at.on_device());
  const double second = gradient_error([&](const Array& x) { return weighted_gradient(f, x); }, at.on_device());
  return first < second || std::isnan(second) ? second : first;
}

}  // namespace

TEST_CASE("solve and cholesky, in one block and in many") {
  for (const int64_t n : {3, 64, 97, 301}) check_solvers(3, n, f32);
}

TEST_CASE("the solvers in a GPU's shapes", "[oclgrind]") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  check_solvers(19, 3, f32);
  check_solvers(2, 96, f32);
}

TEST_CASE("the solvers with too little local memory", "[oclgrind]") {
  const DeviceScope scope(narrowed_device("shapes=gpu,group=64,local=1K"));
  check_solvers(3, 20, f32);
}

TEST_CASE("the solvers at many sizes", "[large]") {
  const DeviceScope scope(narrowed_device(GENERATE(as_it_is, gpu_shapes, least_gpu)));
  for (const int64_t n : {1, 2, 7, 32, 33, 65, 257, 600}) check_solvers(n < 100 ? 70 : 1, n, f32);
  if (has_f64()) check_solvers(2, 97, f64);
}

TEST_CASE("a large matrix is copied once, whatever its size") {
  const Array a = definite(3, 301).on_device(f32), b = noise(3, 301, 35).on_device(f32);
  reset_stats();
  eval(cholesky(a));
  CHECK(stats().copies <= 1);
  reset_stats();
  eval(solve(a, b));
  CHECK(stats().copies <= 1);
}

TEST_CASE("triangular solves read only their triangle") {
  const Triangle triangle = GENERATE(Triangle::lower, Triangle::upper);
  const int64_t n = GENERATE(3, 97);
  const Matrices a = definite(3, n), b = noise(3, n, 35);
  const Array x = solve_triangular(only(triangle, a).on_device(f32), b.on_device(f32), triangle);
  CHECK(distance(only(triangle, a, 0) * x, b) < 1e-5);

  const auto with_diagonal = [&](double value) {
    return Matrices::of(3, n, n, [&](auto k, auto i, auto j) { return i == j ? value : a(k, i, j) / 16; });
  };
  const Array y = solve_triangular(with_diagonal(NAN).on_device(f32), b.on_device(f32), triangle, Diagonal::unit);
  CHECK(distance(only(triangle, with_diagonal(1), 0) * y, b) < 1e-5);
}

TEST_CASE("inverses and determinants") {
  const int64_t n = GENERATE(3, 97);
  const Matrices x = noise(3, n, n);
  const Matrices a = Matrices::of(3, n, n, [&](auto b, auto i, auto j) { return x(b, i, j) / 4; });
  CHECK(distance(a * inv(a.on_device(f32)), identity(n)) < 1e-3);
  const auto [signs, logs] = slogdet(a.on_device(f32));
  const Array whole = det(a.on_device(f32));
  eval(signs, logs, whole);
  const auto dets = whole.to_vector<double>();
  for (int b = 0; b < 3; ++b) {
    const double expected = host_det(a, b);
    CHECK(std::abs(dets[b] / expected - 1) < 1e-3);
    CHECK(signs.to_vector<double>()[b] == std::copysign(1.0, expected));
    CHECK(std::abs(logs.to_vector<double>()[b] - std::log(std::abs(expected))) < 1e-3);
  }
}

TEST_CASE("batches broadcast, and views and other dtypes are taken") {
  const Matrices a = definite(2, 3), b = noise(4, 3, 2);
  const Array x = solve(a.on_device(f32)(_, newaxis), b.on_device(f32));
  REQUIRE(x.shape() == Shape{2, 4, 3, 2});
  const Matrices each = Matrices::of(8, 3, 3, [&](auto k, auto i, auto j) { return a(k / 4, i, j); });
  CHECK(distance(each * x, b) < 1e-5);
  const Array y = solve(a.on_device(f32), b.on_device(f32)(_, newaxis));
  REQUIRE(y.shape() == Shape{4, 2, 3, 2});
  CHECK(distance(a * y, Matrices::of(8, 3, 2, [&](auto k, auto i, auto j) { return b(k / 2, i, j); })) < 1e-5);

  const Array whole = array({0, 2, 4, 0}, {2, 2});
  CHECK(solve(transpose(whole), array({8, 2})).to_vector<float>() == std::vector{1.0F, 2.0F});
  CHECK(det(whole).item<float>() == -8);
  CHECK(inv(astype(whole, bf16)).dtype() == bf16);
  CHECK(cholesky(array({4, 2, -1, 10}, {2, 2}), Triangle::upper).to_vector<int>() == std::vector{2, 1, 0, 3});
}

TEST_CASE("a bad matrix is named, and spoils only what follows from it") {
  const int64_t n = GENERATE(3, 97);
  const Matrices good = definite(3, n);
  const Array bad = Matrices::of(3, n, n, [&](auto b, auto i, auto j) {
                      return b == 2 && j == n - 2 ? 0 : good(b, i, j);
                    }).on_device(f32);
  const Array b = noise(3, n, 35).on_device(f32), sound = solve(good.on_device(f32), b);
  const auto refusal = [](const Array& x) { return message_of<LinAlgError>([&] { x.to_vector<float>(); }); };
  CHECK(contains(refusal(cholesky(bad)), "cholesky: matrix 2 of the batch is not positive definite"));
  CHECK(contains(refusal(solve(bad, b)), "solve: matrix 2 of the batch is singular"));
  CHECK(contains(refusal(solve_triangular(bad, b, Triangle::upper)), "solve_triangular: matrix 2 of"));
  CHECK(refusal(sound).empty());
  if (n > 3) return;
  CHECK(contains(refusal(inv(bad)), "inv: matrix 2 of"));
  CHECK(det(bad).to_vector<float>()[2] == 0);
  CHECK(slogdet(bad).sign.to_vector<float>()[2] == 0);
  CHECK(slogdet(bad).logabsdet.to_vector<float>()[2] == -INFINITY);
}

TEST_CASE("NaN stays in its own matrix") {
  Matrices a = definite(3, 3);
  a.values[9 + 6] = NAN;
  const Array x = a.on_device(f32);
  for (const Array& result : {det(x), inv(x), eigvalsh(x), svd(x).u, qr(x).r, pinv(x)}) {
    const auto values = result.to_vector<float>();
    const size_t each = values.size() / 3;
    for (size_t k = 0; k < values.size(); ++k) CHECK(std::isnan(values[k]) == (k / each == 1));
  }
  CHECK(matrix_rank(x).to_vector<int>() == std::vector{3, -1, 3});
  CHECK(contains(message_of<LinAlgError>([&] { cholesky(x).to_vector<float>(); }), "matrix 1 of"));
}

TEST_CASE("empty matrices and batches") {
  for (const Shape& shape : {Shape{0, 3, 3}, Shape{2, 0, 0}}) {
    const Array a = zeros(shape);
    for (const Array& result : {cholesky(a), inv(a), solve(a, a), solve_triangular(a, a, Triangle::lower), qr(a).q,
                                eigh(a).vectors, svd(a).vh, pinv(a), lstsq(a, a).solution, matrix_power(a, -2)}) {
      CHECK(result.shape() == shape);
    }
    CHECK(det(a).to_vector<float>() == std::vector<float>(shape[0], 1));
    CHECK(slogdet(a).logabsdet.to_vector<float>() == std::vector<float>(shape[0], 0));
    CHECK(matrix_rank(a).to_vector<int>() == std::vector<int>(shape[0], 0));
    CHECK(matrix_norm(a, 2).to_vector<float>() == std::vector<float>(shape[0], 0));
  }
  CHECK(solve(eye(3), zeros({3, 0})).shape() == Shape{3, 0});
  CHECK(distance(qr(zeros({3, 0}), Factors::full).q, identity(3)) == 0);
  CHECK(distance(svd(zeros({0, 3}), Factors::full).vh, identity(3)) == 0);
}

TEST_CASE("wrong shapes are refused at the call") {
  const auto refusal = [](auto call) { return message_of<ShapeError>(call); };
  CHECK(refusal([] { inv(zeros({2, 3})); }) == "inv: the matrices of [2, 3] are not square.");
  CHECK(contains(refusal([] { svd(zeros({3})); }), "svd"));
  CHECK(contains(refusal([] { solve(zeros({5, 3, 3}), zeros({5, 3})); }), "b(ellipsis, newaxis)"));
  CHECK(contains(refusal([] { solve(zeros({5, 3, 3}), zeros({4, 3, 1})); }), "solve"));
  CHECK(contains(refusal([] { solve(eye(3), 1); }), "right-hand sides of 3 rows"));
  CHECK(contains(refusal([] { eigh(zeros({50000, 50000})); }), "too large for LAPACK"));
  CHECK(contains(message_of<Error>([] { matrix_norm(eye(2), 3); }), "the order must be"));
}

TEST_CASE("the orthogonal decompositions") {
  const auto [m, n] = GENERATE(std::pair(5, 3), std::pair(3, 5));
  const Factors size = GENERATE(Factors::reduced, Factors::full);
  const Matrices a = noise(2, m, n);
  const Array view = matrix_transpose(a.turned().on_device(f32));
  const int64_t left = size == Factors::full ? m : 3, right = size == Factors::full ? n : 3;

  const Qr factors = qr(view, size);
  const Matrices q = factors.q, r = factors.r;
  CHECK(distance(q * r, a) < 1e-6);
  CHECK(distance(q.turned() * q, identity(left)) < 1e-6);
  CHECK(distance(r, only(Triangle::upper, r, 0)) == 0);

  const Svd triples = svd(view, size);
  const Matrices u = triples.u, vh = triples.vh, s = diagonal_of(triples.s);
  const Matrices middle = Matrices::of(2, left, right, [&](auto b, auto i, auto j) { return i == j ? s(b, i, i) : 0; });
  CHECK(distance(u * middle * vh, a) < 1e-6);
  CHECK(distance(u.turned() * u, identity(left)) < 1e-6);
  CHECK(distance(vh * vh.turned(), identity(right)) < 1e-6);
  CHECK(distance(diagonal_of(svdvals(view)), s) < 1e-6);
  CHECK(s(0, 0, 0) > s(0, 2, 2));

  const Matrices symmetric = definite(2, 3);
  const Array lower = only(Triangle::lower, symmetric).on_device(f32);
  const Eigenpairs pairs = eigh(lower);
  const Matrices v = pairs.vectors, w = diagonal_of(pairs.values);
  CHECK(distance(v * w * v.turned(), symmetric) < 1e-5);
  CHECK(distance(diagonal_of(eigvalsh(lower)), w) < 1e-5);
  CHECK(w(0, 0, 0) < w(0, 2, 2));
}

TEST_CASE("ranks, pseudo-inverses and least squares") {
  const Matrices a = noise(2, 5, 2) * noise(2, 2, 3), b = noise(2, 5, 3);
  const Matrices p = pinv(a.on_device(f32));
  CHECK(distance(a * p * a, a) < 1e-5);
  CHECK(distance(p * a * p, p) < 1e-4);
  CHECK(distance(a * p, (a * p).turned()) < 1e-5);
  CHECK(distance(p * a, (p * a).turned()) < 1e-5);
  CHECK(matrix_rank(a.on_device(f32)).to_vector<int>() == std::vector{2, 2});
  CHECK(matrix_rank(a.on_device(f32), array({0.999F, 1e-4F})).to_vector<int>() == std::vector{1, 2});
  CHECK(distance(lstsq(a.on_device(f32), b.on_device(f32)).solution, p * b) < 1e-5);

  const LeastSquares line = lstsq(array({1, 0, 1, 1, 1, 2}, {3, 2}), array({6, 0, 0}));
  REQUIRE((line.solution.shape() == Shape{2} && line.residuals.ndim() == 0));
  CHECK(distance(reshape(line.solution, {1, 2}), array({5, -3}, {1, 2})) < 1e-5);
  CHECK(std::abs(line.residuals.item<double>() - 6) < 1e-5);
  CHECK(line.rank.item<int>() == 2);
}

TEST_CASE("norms and powers") {
  const Array a = array({3, 0, -4, 5}, {2, 2});  // its singular values are 3 sqrt 5 and sqrt 5
  const double root = std::sqrt(5.0);
  const auto near = [](const Array& x, double expected) { return std::abs(x.item<double>() - expected) < 1e-5; };
  CHECK(near(matrix_norm(a), std::sqrt(50.0)));
  CHECK(near(matrix_norm(a, Norm::nuclear), 4 * root));
  for (const auto& [order, expected] :
       {std::pair<double, double>{1, 7}, {-1, 5}, {INFINITY, 9}, {-INFINITY, 3}, {2, 3 * root}, {-2, root}}) {
    CHECK(near(matrix_norm(a, order), expected));
  }
  CHECK(matrix_norm(a, 1, keepdims).shape() == Shape{1, 1});
  CHECK(near(vector_norm(a, {}, Dims::drop, 1), 12));

  const Array step = array({1, 1, 1, 0}, {2, 2});
  CHECK(matrix_power(step, 11).to_vector<int>() == std::vector{144, 89, 89, 55});
  CHECK(matrix_power(step, 0).dtype() == i32);
  CHECK(matrix_power(step, 0).to_vector<int>() == std::vector{1, 0, 0, 1});
  CHECK(matrix_power(step, -2).to_vector<float>() == std::vector<float>{1, -1, -1, 2});
}

TEST_CASE("gradients") {
  if (!has_f64()) return skip("the device has no f64");
  // Each argument of a solver follows from the variable, so that one line has the gradients of both.
  const Array at = noise(2, 3, 3).on_device();
  CHECK(gradient_error([](const Array& x) { return solve(x, square(x)); }, at) < 1e-5);
  CHECK(gradient_error([](const Array& x) { return det(x); }, at) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return cholesky(symmetrised(x)); }, definite(2, 3).on_device()) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return eigvalsh(symmetrised(x)); }, at) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return qr(x).q; }, at) < 1e-5);
  CHECK(gradient_error([](const Array& x) { return square(svd(x).u); }, at) < 1e-6);
}

TEST_CASE("the solvers' further gradients", "[large]") {
  if (!has_f64()) return skip("the device has no f64");
  const Matrices at = noise(2, 3, 3);
  CHECK(error_of_two_orders([](const Array& x) { return solve(x, square(x)); }, at) < 1e-4);
  CHECK(error_of_two_orders([](const Array& x) { return det(x); }, at) < 1e-6);
  CHECK(error_of_two_orders([](const Array& x) { return cholesky(symmetrised(x)); }, definite(2, 3)) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return inv(x); }, at.on_device()) < 1e-5);
  CHECK(gradient_error([](const Array& x) { return slogdet(x).logabsdet; }, at.on_device()) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return solve(x(0), x); }, at.on_device()) < 1e-5);
  for (const Triangle triangle : {Triangle::lower, Triangle::upper}) {
    const Diagonal ones = triangle == Triangle::lower ? Diagonal::unit : Diagonal::stored;
    const auto f = [&](const Array& x) { return solve_triangular(x, square(x), triangle, ones); };
    CHECK(gradient_error(f, definite(2, 3).on_device()) < 1e-6);
  }
  const Array singular = array<double>({1, 2, 3, 2, 4, 6, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 5}, {2, 3, 3});
  CHECK(gradient_error([](const Array& x) { return det(x); }, singular) < 1e-6);
}

TEST_CASE("the decompositions' further gradients", "[large]") {
  if (!has_f64()) return skip("the device has no f64");
  const Array tall = noise(2, 4, 3).on_device(), wide = noise(2, 3, 4).on_device();
  for (const Array& at : {tall, wide}) {
    CHECK(gradient_error([](const Array& x) { return qr(x).q; }, at) < 1e-6);
    CHECK(gradient_error([](const Array& x) { return qr(x).r; }, at) < 1e-6);
    CHECK(gradient_error([](const Array& x) { return pinv(x); }, at) < 1e-5);
  }
  CHECK(gradient_error([](const Array& x) { return square(svd(x).u); }, tall) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return square(svd(x).vh); }, wide) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return square(svd(x).vh); }, tall) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return square(eigh(symmetrised(x)).vectors); },
                       noise(2, 3, 3).on_device()) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return matrix_norm(x, 2) + matrix_norm(x); }, tall) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return svdvals(x); }, tall) < 1e-6);
  CHECK(gradient_error([](const Array& x) { return lstsq(x, square(x)).solution; }, tall) < 1e-5);
  CHECK(error_of_two_orders([](const Array& x) { return eigvalsh(symmetrised(x)); }, noise(2, 3, 3)) < 1e-6);

  // The first eigenvector has a derivative, though the other two values are equal.
  const Array repeated = array<double>({1, 0, 0, 0, 2, 0, 0, 0, 2}, {3, 3});
  const auto first = [](const Array& x) {
    const Array vector = eigh(symmetrised(x)).vectors(_, 0);
    return vector * vector(0);
  };
  CHECK(gradient_error(first, repeated) < 1e-6);
  const auto full = [](const Array& x) { return svd(x, Factors::full).u; };
  CHECK(contains(message_of<Error>([&] { weighted_gradient(full, tall); }), "Use the reduced one"));
}

TEST_CASE("a solver runs inside a scan, and has its gradient there", "[large]") {
  if (!has_f64()) return skip("the device has no f64");
  const auto twice = [](const Array& x) {
    const auto body = [&](const Arrays& carry, const Arrays&) -> ScanResult { return {{solve(x, carry[0])}, {}}; };
    return scan(body, {square(x)}, {}, {.length = 2}).carry[0];
  };
  CHECK(gradient_error(twice, definite(2, 3).on_device()) < 1e-6);
}

TEST_CASE("the slices of vmap are further matrices of one call") {
  const auto f = [](const Arrays& x) { return Arrays{solve(cholesky(x[0]), x[0])}; };
  const auto launches = [](const Array& result) {
    reset_stats();
    eval(result);
    return stats().launches;
  };
  for (const int64_t n : {3, 70}) {
    const Array a = definite(4, n).on_device(f32), whole = f({a})[0], by_slices = vmap(f, {a})[0];
    CHECK(launches(by_slices) <= launches(whole));
    CHECK(distance(by_slices, whole) < 1e-4);
  }
  const Array third_is_bad = vmap(f, {reshape(array({1.0F, 1.0F, -1.0F}), {3, 1, 1})})[0];
  CHECK(contains(message_of<LinAlgError>([&] { third_is_bad.to_vector<float>(); }), "matrix 2 "));
}

TEST_CASE("Autocast takes no digits from solvers, covariances or their gradients") {
  const Array a = definite(2, 3).on_device(f32);
  const auto results = [&](DType dtype) {
    const Autocast mixed(dtype);
    const auto f = [](const Array& x) {
      return inv(x) + cholesky(x) + pinv(x) + lstsq(x, square(x)).solution + matrix_power(x, 2) + cov(x);
    };
    const auto [value, grads] = value_and_grad([&](const Arrays& at) { return sum(square(f(at[0]))); }, {a});
    return (value * grads[0]).to_vector<float>();
  };
  CHECK(results(bf16) == results(f32));
}

TEST_CASE("complex matrices are refused") {
  const Array z = ones({2, 2}, complex64);
  CHECK(message_of<TypeError>([&] { solve(z.real(), z); }) == "solve: takes real matrices, not complex64.");
  CHECK(message_of<TypeError>([&] { svd(z); }) == "svd: takes real matrices, not complex64.");
}
