// Cholesky's factorisation and linear systems: of many small matrices, and of one large. The group is empty without
// LAPACKE.
#include "groups.hpp"

#if __has_include(<lapacke.h>)

#include <fmt/format.h>

#include <cmath>
#include <kiln/linalg.hpp>

#include "../harness/check.hpp"

namespace bench {
namespace {

using namespace kiln;

struct Problem {
  int64_t batch, n;
  int calls;

  Problem in(const Bench& bench) const {
    return {bench.size(batch, batch > 1 ? 5 : 1), bench.size(n, batch > 1 ? n : 97), calls};
  }
  double cubes() const { return static_cast<double>(batch * n * n * n); }
};

void factor(const Bench& bench, Problem p) {
  const Array noise = random::normal({p.batch, p.n, p.n});
  const Array a = stored(matmul(noise, matrix_transpose(noise)) / p.n + eye(p.n));
  const auto multiplied_out = [&](Reader& read, int64_t position) {
    const int64_t row = position / p.n, other = row - row % p.n + position % p.n;
    double total = 0;
    for (int64_t k = 0; k < p.n; ++k) total += read(0, row * p.n + k) * read(0, other * p.n + k);
    return total;
  };
  bench.record(bench.measure({
      .build = [&] { return Arrays{linalg::cholesky(a)}; },
      .check = [&](const Arrays& results) { check_sample(a, results, multiplied_out, 1e-4); },
      .inputs = {a},
      .flops = p.cubes() / 3,
      .calls = p.calls,
  }));
}

/// The matrices are noise, so that rows are exchanged. Some are nearly singular, so each residual is held against the
/// sizes of its terms.
void solve(const Bench& bench, Problem p) {
  const Array a = stored(random::normal({p.batch, p.n, p.n})), b = stored(random::normal({p.batch, p.n, 1}));
  const auto check = [&](const Arrays& results) {
    const Vector matrices = to_host(a), sides = to_host(b), x = to_host(results[0]);
    Vector found;
    for (int64_t row = 0; row < p.batch * p.n; ++row) {
      double residual = -sides[row], sizes = 0;
      for (int64_t k = 0; k < p.n; ++k) {
        const double term = matrices[row * p.n + k] * x[row - row % p.n + k];
        residual += term, sizes += std::abs(term);
      }
      found.push_back(1 + residual / sizes);
    }
    check_close("1 plus the relative residuals", found, Vector(found.size(), 1), 1e-4);
  };
  bench.record(bench.measure({
      .build = [&] { return Arrays{linalg::solve(a, b)}; },
      .check = check,
      .inputs = {a, b},
      .flops = 2 * p.cubes() / 3,
      .calls = p.calls,
  }));
}

}  // namespace

Group solvers_group() {
  Group group{"solvers", {}};
  for (const Problem p : {Problem{16384, 32, 20}, Problem{1, 4096, 5}}) {
    const std::string size = fmt::format("{}_of_{}", p.batch, p.n);
    group.workloads.push_back(
        {"cholesky_" + size, Suits::gpu, [=](const Bench& bench) { factor(bench, p.in(bench)); }});
    group.workloads.push_back({"solve_" + size, Suits::gpu, [=](const Bench& bench) { solve(bench, p.in(bench)); }});
  }
  return group;
}

}  // namespace bench

#else

bench::Group bench::solvers_group() { return {"solvers", {}}; }

#endif
