#include "on_host.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "../host_threads.hpp"

namespace bench::host {
namespace {

/// Calls visit(position) within the border of a square of side `n`.
template <class Visit>
void interior(size_t n, const Visit& visit) {
  in_parallel(1, n - 1, 4 * n, [&](size_t row) {
    for (size_t at = row * n + 1; at < (row + 1) * n - 1; ++at) visit(at);
  });
}

double around(const Vector& a, size_t at, size_t n) { return a[at - n] + a[at + n] + a[at - 1] + a[at + 1]; }

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

void relax_pressure(Vector& p, const Vector& b, size_t n) {
  Vector next = p;
  for (int k = 0; k < 50; ++k) {
    interior(n, [&](size_t at) { next[at] = 0.25 * (around(p, at, n) - b[at]); });
    for (size_t first = n; first < n * (n - 1); first += n) {
      next[first] = next[first + 1];
      next[first + n - 1] = next[first + n - 2];
    }
    std::copy_n(&next[n], n, next.begin());
    std::swap(p, next);
  }
}

}  // namespace

Vector jacobi(const Vectors& v, size_t n, int turns) {
  Vector a = v[0], b = a;
  for (int sweep = 0; sweep < 2 * turns; ++sweep) {
    interior(n, [&](size_t at) { b[at] = 0.2 * (a[at] + around(a, at, n)); });
    std::swap(a, b);
  }
  return a;
}

Vector heat_3d(const Vectors& v, size_t n, int turns) {
  const size_t plane = n * n;
  Vector a = v[0], b = a;
  for (int sweep = 0; sweep < 2 * turns; ++sweep) {
    in_parallel(1, n - 1, 8 * plane, [&](size_t z) {
      for (size_t row = z * plane + n; row < (z + 1) * plane - n; row += n) {
        for (size_t at = row + 1; at < row + n - 1; ++at) {
          b[at] = 0.25 * a[at] + 0.125 * (a[at - plane] + a[at + plane] + around(a, at, n));
        }
      }
    });
    std::swap(a, b);
  }
  return a;
}

Vector lattice_boltzmann(const Vectors& v, size_t n, int turns) {
  constexpr std::array<double, 9> cx{-1, 0, 1, -1, 0, 1, -1, 0, 1}, cy{-1, -1, -1, 0, 0, 0, 1, 1, 1};
  constexpr std::array<double, 9> weights{1, 4, 1, 4, 16, 4, 1, 4, 1};
  const size_t plane = n * n;
  Vector f = v[0], next(f.size());
  for (size_t i = 0; i < f.size(); ++i) f[i] *= weights[i / plane] / 36;

  const auto collide_and_move = [&](size_t row, size_t column) {
    const size_t at = row * n + column;
    std::array<double, 9> here{};
    double rho = 0, ux = 0, uy = 0;
    for (size_t k = 0; k < 9; ++k) {
      here[k] = f[k * plane + at];
      rho += here[k], ux += here[k] * cx[k], uy += here[k] * cy[k];
    }
    ux /= rho, uy /= rho;
    const std::array rows{(row + n - 1) % n, row, (row + 1) % n};
    const std::array columns{(column + n - 1) % n, column, (column + 1) % n};
    for (size_t k = 0; k < 9; ++k) {
      const double cu = 3 * (cx[k] * ux + cy[k] * uy);
      const double equilibrium = rho * weights[k] / 36 * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy));
      const double after = v[1][at] != 0 ? here[8 - k] : here[k] + 1.2 * (equilibrium - here[k]);
      next[k * plane + rows[k / 3] * n + columns[k % 3]] = after;
    }
  };
  for (int t = 0; t < turns; ++t) {
    in_parallel(0, n, 200 * n, [&](size_t row) {
      for (size_t column = 0; column < n; ++column) collide_and_move(row, column);
    });
    std::swap(f, next);
  }
  return f;
}

Vector cavity_flow(const Vectors& start, size_t n, int turns) {
  constexpr double dt = 0.2, nu = 0.5;
  const auto dx = [](const Vector& a, size_t at) { return 0.5 * (a[at + 1] - a[at - 1]); };
  const auto dy = [n](const Vector& a, size_t at) { return 0.5 * (a[at + n] - a[at - n]); };
  Vector u = start[0], v = u, p = u, b = u;
  for (int t = 0; t < turns; ++t) {
    interior(n, [&](size_t at) {
      const double ux = dx(u, at), vy = dy(v, at);
      b[at] = (ux + vy) / dt - ux * ux - 2 * dy(u, at) * dx(v, at) - vy * vy;
    });
    relax_pressure(p, b, n);
    const auto moved = [&](const Vector& a, size_t at, double push) {
      const double carried = u[at] * (a[at] - a[at - 1]) + v[at] * (a[at] - a[at - n]);
      return a[at] + dt * (nu * (around(a, at, n) - 4 * a[at]) - carried - push);
    };
    Vector next_u(n * n), next_v(n * n);
    interior(n, [&](size_t at) {
      next_u[at] = moved(u, at, dx(p, at));
      next_v[at] = moved(v, at, dy(p, at));
    });
    std::fill_n(next_u.rbegin(), n, 1);
    u = std::move(next_u);
    v = std::move(next_v);
  }
  u.insert(u.end(), v.begin(), v.end());
  u.insert(u.end(), p.begin(), p.end());
  return u;
}

Vector conjugate_gradient(const Vectors& v, size_t n, int turns) {
  const size_t side = n + 2;  // with a border of zeros
  const auto padded = [&](size_t i) { return (i / n + 1) * side + i % n + 1; };
  Vector r(side * side), x = r, ap = r;
  for (size_t i = 0; i < n * n; ++i) r[padded(i)] = v[0][i];
  Vector p = r;
  double rr = dot(r, r);
  for (int t = 0; t < turns; ++t) {
    interior(side, [&](size_t at) { ap[at] = 4 * p[at] - around(p, at, side); });
    const double alpha = rr / dot(p, ap);
    interior(side, [&](size_t at) { x[at] += alpha * p[at], r[at] -= alpha * ap[at]; });
    const double next = dot(r, r), beta = next / rr;
    interior(side, [&](size_t at) { p[at] = r[at] + beta * p[at]; });
    rr = next;
  }
  Vector solution(n * n);
  for (size_t i = 0; i < n * n; ++i) solution[i] = x[padded(i)];
  return solution;
}

Vector thomas(const Vectors& v, size_t n, int /*turns*/) {
  const Vector &a = v[0], &b = v[1];
  Vector c = v[2], d = v[3];
  const size_t width = d.size() / n;
  for (size_t at = 0; at < width; ++at) c[at] /= b[at], d[at] /= b[at];
  for (size_t at = width; at < d.size(); ++at) {
    const double pivot = b[at] - a[at] * c[at - width];
    c[at] /= pivot;
    d[at] = (d[at] - a[at] * d[at - width]) / pivot;
  }
  for (size_t at = d.size() - width; at-- > 0;) d[at] -= c[at] * d[at + width];
  return d;
}

Vector mandelbrot(const Vectors& v, size_t n, int turns) {
  Vector counts(n * n);
  in_parallel(0, n * n, 100, [&](size_t at) {
    double x = 0, y = 0;
    for (int t = 0; t < turns && x * x + y * y < 4; ++t) {
      y = 2 * std::exchange(x, x * x - y * y + v[0][at % n]) * y + v[1][at / n];
      ++counts[at];
    }
  });
  return counts;
}

Vector nbody(const Vectors& v, size_t n, int turns) {
  Vector position = v[0], velocity(3 * n);
  for (int t = 0; t < turns; ++t) {
    in_parallel(0, n, 20 * n, [&](size_t i) {
      for (size_t j = 0; j < n; ++j) {
        std::array<double, 3> d{};
        for (size_t k = 0; k < 3; ++k) d[k] = position[3 * j + k] - position[3 * i + k];
        const double r2 = d[0] * d[0] + d[1] * d[1] + d[2] * d[2] + 0.01, pull = v[1][j] / (r2 * std::sqrt(r2));
        for (size_t k = 0; k < 3; ++k) velocity[3 * i + k] += 0.01 * pull * d[k];
      }
    });
    for (size_t i = 0; i < 3 * n; ++i) position[i] += 0.01 * velocity[i];
  }
  return velocity;
}

Vector spmv(const Vectors& v, size_t n, int turns) {
  Vector x = v[3];
  for (int t = 0; t < turns; ++t) {
    Vector y(n);
    for (size_t i = 0; i < v[0].size(); ++i)
      y[static_cast<size_t>(v[0][i])] += v[2][i] * x[static_cast<size_t>(v[1][i])];
    x = std::move(y);
  }
  return x;
}

Vector monte_carlo(const Vectors& v, size_t /*n*/, int turns) {
  constexpr double strike = 100, rate = 0.05, daily_variance = 0.2 * 0.2 / 252;
  const auto expected_on = [&](int day) { return v[0][0] * std::exp(rate * day / 252) / turns; };
  double mean = 0, square = 0;
  for (int i = 1; i <= turns; ++i) {
    mean += expected_on(i);
    for (int j = 1; j <= turns; ++j)
      square += expected_on(i) * expected_on(j) * std::exp(daily_variance * std::min(i, j));
  }
  const auto cdf = [](double x) { return 0.5 * std::erfc(-x / std::sqrt(2.0)); };
  const double spread = std::sqrt(std::log(square / (mean * mean))), d = std::log(mean / strike) / spread + spread / 2;
  return {std::exp(-rate) * (mean * cdf(d) - strike * cdf(d - spread))};
}

}  // namespace bench::host
