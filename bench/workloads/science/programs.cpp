#include "programs.hpp"

#include <cmath>
#include <functional>

namespace bench::science {

using namespace kiln;

namespace {

const Index in = range(1, -1), lo = range(0, -2), hi = range(2, _);

Array around(const Array& a) { return a(lo, in) + a(hi, in) + a(in, lo) + a(in, hi); }

Arrays mandelbrot_step(const Arrays& z, const Arrays& c) {
  const Array inside = z[0] * z[0] + z[1] * z[1] < 4;
  return {where(inside, z[0] * z[0] - z[1] * z[1] + c[0], z[0]), where(inside, 2 * z[0] * z[1] + c[1], z[1]),
          z[2] + astype(inside, i32)};
}

Arrays repeated(Turns turns, Arrays state, const std::function<Arrays(const Arrays&)>& step) {
  if (turns.way == Turns::by_scan) {
    const auto body = [&](const Arrays& carry, const Arrays&) { return ScanResult{step(carry), {}}; };
    return scan(body, state, {}, {.length = turns.count}).carry;
  }
  for (int t = 0; t < turns.count; ++t) {
    state = step(state);
    turns.end(state);
  }
  return state;
}

}  // namespace

Array jacobi(const Arrays& v, Turns turns) {
  Array a = v[0], b = a;
  for (int t = 0; t < turns.count; ++t) {
    b.at(in, in) = 0.2 * (a(in, in) + around(a));
    a.at(in, in) = 0.2 * (b(in, in) + around(b));
    turns.end(a, b);
  }
  return a;
}

Array heat_3d(const Arrays& v, Turns turns) {
  const auto next = [](const Array& a) {
    return 0.25 * a(in, in, in) +
           0.125 * (a(lo, in, in) + a(hi, in, in) + a(in, lo, in) + a(in, hi, in) + a(in, in, lo) + a(in, in, hi));
  };
  Array a = v[0], b = a;
  for (int t = 0; t < turns.count; ++t) {
    b.at(in, in, in) = next(a);
    a.at(in, in, in) = next(b);
    turns.end(a, b);
  }
  return a;
}

// Direction k moves by (k / 3 - 1, k % 3 - 1), so its opposite is 8 - k.
Array lattice_boltzmann(const Arrays& v, Turns turns) {
  const Array& solid = v[1];
  const Array cx = array({-1, 0, 1, -1, 0, 1, -1, 0, 1}, {9, 1, 1}, f32);
  const Array cy = array({-1, -1, -1, 0, 0, 0, 1, 1, 1}, {9, 1, 1}, f32);
  const Array w = array({1, 4, 1, 4, 16, 4, 1, 4, 1}, {9, 1, 1}, f32) / 36;
  Array f = w * v[0];
  eval(w, f);
  for (int t = 0; t < turns.count; ++t) {
    const Array rho = sum(f, 0), ux = sum(f * cx, 0) / rho, uy = sum(f * cy, 0) / rho, cu = 3 * (cx * ux + cy * uy);
    const Array equilibrium = rho * w * (1 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy));
    const Array after = where(solid, flip(f, 0), f + 1.2 * (equilibrium - f));
    Arrays moved;
    for (int k = 0; k < 9; ++k) moved.push_back(roll(roll(after(k), k / 3 - 1, 0), k % 3 - 1, 1));
    f = stack(moved);
    turns.end(f);
  }
  return f;
}

Array cavity_flow(const Arrays& start, Turns turns) {
  const double dt = 0.2, nu = 0.5;
  const auto dx = [](const Array& a) { return 0.5 * (a(in, hi) - a(in, lo)); };
  const auto dy = [](const Array& a) { return 0.5 * (a(hi, in) - a(lo, in)); };
  Array u = start[0], v = u, p = u;
  for (int t = 0; t < turns.count; ++t) {
    const Array b = (dx(u) + dy(v)) / dt - square(dx(u)) - 2 * dy(u) * dx(v) - square(dy(v));
    for (int k = 0; k < 50; ++k) {
      p.at(in, in) = 0.25 * (around(p) - b);
      p.at(_, -1) = p(_, -2);
      p.at(0) = p(1);
      p.at(_, 0) = p(_, 1);
      p.at(-1) = 0;
      turns.end(p);
    }
    const auto change = [&](const Array& a, const Array& push) {
      const Array c = a(in, in);
      return dt * (nu * (around(a) - 4 * c) - u(in, in) * (c - a(in, lo)) - v(in, in) * (c - a(lo, in)) - push);
    };
    const Array du = change(u, dx(p)), dv = change(v, dy(p));
    u.at(in, in) += du;
    v.at(in, in) += dv;
    u.at(0) = 0, u.at(_, 0) = 0, u.at(_, -1) = 0, u.at(-1) = 1;
    v.at(0) = 0, v.at(_, 0) = 0, v.at(_, -1) = 0, v.at(-1) = 0;
    turns.end(u, v);
  }
  return stack({u, v, p});
}

Array mandelbrot(const Arrays& c, Turns turns) {
  const Shape shape{c[0].size(), c[0].size()};
  const auto step = [&](const Arrays& z) { return mandelbrot_step(z, c); };
  return repeated(turns, {zeros(shape), zeros(shape), zeros(shape, i32)}, step)[2];
}

Array nbody(const Arrays& v, Turns turns) {
  Array position = v[0], velocity = zeros_like(position);
  for (int t = 0; t < turns.count; ++t) {
    const Array d = position(newaxis) - position(_, newaxis), r2 = sum(d * d, -1) + 0.01;
    velocity += 0.01 * sum(d * (v[1] / (r2 * sqrt(r2)))(ellipsis, newaxis), 1);
    position += 0.01 * velocity;
    turns.end(position, velocity);
  }
  return velocity;
}

Array conjugate_gradient(const Arrays& v, Turns turns) {
  Array r = v[0], p = r, x = zeros_like(r), rr = sum(r * r);
  for (int t = 0; t < turns.count; ++t) {
    const Array ap = 4 * p - around(pad(p, 1)), alpha = rr / sum(p * ap);
    x += alpha * p;
    r -= alpha * ap;
    const Array next = sum(r * r);
    p = r + next / rr * p;
    rr = next;
    turns.end(x, r, p, rr);
  }
  return x;
}

Array monte_carlo(const Arrays& v, Turns turns) {
  const auto day = [](const Arrays& s) -> Arrays {
    const Array price = s[0] * exp(0.03 / 252 + 0.2 / std::sqrt(252.0) * random::normal(s[0].shape()));
    return {price, s[1] + price};
  };
  const Arrays s = repeated(turns, {v[0], zeros_like(v[0])}, day);
  return std::exp(-0.05) * mean(maximum(s[1] / turns.count - 100, 0));
}

Array thomas(const Arrays& v, Turns turns) {
  const Array &a = v[0], &b = v[1];
  Array c = v[2], d = v[3];
  const int64_t n = a.shape()[0];
  c.at(0) /= b(0);
  d.at(0) /= b(0);
  for (int64_t i = 1; i < n; ++i) {
    const Array pivot = b(i) - a(i) * c(i - 1);
    c.at(i) /= pivot;
    d.at(i) = (d(i) - a(i) * d(i - 1)) / pivot;
    turns.end(c, d);
  }
  for (int64_t i = n - 2; i >= 0; --i) {
    d.at(i) -= c(i) * d(i + 1);
    turns.end(d);
  }
  return d;
}

Array spmv(const Arrays& v, Turns turns) {
  Array x = v[3];
  for (int t = 0; t < turns.count; ++t) {
    x = index_add(zeros_like(x), v[0], v[2] * x(v[1]));
    turns.end(x);
  }
  return x;
}

}  // namespace bench::science
