// Stencil steps whose state has a short axis of components, and steps of several unlike stages.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <kiln/kiln.hpp>
#include <vector>

#include "stencils.hpp"

namespace kiln::test::stencils {

/// Lattice-Boltzmann flow: D2Q9 or D3Q19, with the populations along the first axis or the last.
struct Lattice {
  Lattice(int axes, bool trailing) : axis(trailing ? axes : 0) {
    std::vector<float> shares;
    for (int k = 0; k < (axes == 2 ? 9 : 27); ++k) {
      const Offsets move{k % 3 - 1, k / 3 % 3 - 1, axes == 2 ? 0 : k / 9 - 1};
      const int length = std::abs(move[0]) + std::abs(move[1]) + std::abs(move[2]);
      if (length == 3) continue;
      moves.push_back(move);
      shares.push_back((axes == 2 ? std::array{16.F, 4.F, 1.F} : std::array{12.F, 2.F, 1.F})[length] / 36);
    }
    Shape shape;
    for (int k = 0; k <= axes; ++k) shape.push_back(k == axis ? std::ssize(moves) : 1);
    weights = array(shares, shape);
    for (int k = 0; k < axes; ++k) {
      std::vector<float> along;
      along.reserve(moves.size());
      for (const Offsets& move : moves) along.push_back(static_cast<float>(move[k]));
      directions.push_back(array(along, shape));
    }
  }

  Array step(const Array& f, const Array& solid) const {
    const auto total = [&](const Array& x) { return expand_dims(sum(x, axis), axis); };
    const Array density = total(f);
    Array along, squares;
    for (size_t k = 0; k < directions.size(); ++k) {
      const Array speed = total(f * directions[k]) / density;
      along = k == 0 ? directions[k] * speed : along + directions[k] * speed;
      squares = k == 0 ? speed * speed : squares + speed * speed;
    }
    along = 3 * along;
    const Array equilibrium = density * weights * (1 + along + 0.5 * along * along - 1.5 * squares);
    const Array leaving = where(expand_dims(solid, axis), flip(f, axis), f + 1.2 * (equilibrium - f));
    Arrays moved;
    for (int k = 0; k < std::ssize(moves); ++k) {
      moved.push_back(axis == 0 ? leaving(k) : leaving(ellipsis, k));
      for (int other = 0; other < solid.ndim(); ++other) moved[k] = roll(moved[k], moves[k][other], other);
    }
    return stack(moved, axis);
  }

  int axis;
  std::vector<Offsets> moves;
  Array weights;
  Arrays directions;
};

/// Depth and momenta along the first axis, by Lax and Friedrichs, with a wall that copies its neighbour.
inline Array shallow_water(Array state, int steps) {
  const Index in = range(1, -1), low = range(0, -2), high = range(2, _);
  for (int step = 0; step < steps; ++step) {
    const Array h = state(0), hu = state(1), hv = state(2), pressure = 0.5 * h * h, mixed = hu * hv / h;
    const Array across = stack({hu, hu * hu / h + pressure, mixed}), down = stack({hv, mixed, hv * hv / h + pressure});
    state.at(_, in, in) = 0.25 * (state(_, low, in) + state(_, high, in) + state(_, in, low) + state(_, in, high)) -
                          0.1 * (across(_, in, high) - across(_, in, low) + down(_, high, in) - down(_, low, in));
    state.at(_, 0) = state(_, 1);
    state.at(2, 0) = 0;
  }
  return state;
}

/// Two substances along the last axis, which spread at their own rates and react.
inline Array reaction(Array state, const Array& rates, int steps) {
  for (int step = 0; step < steps; ++step) {
    const Array spread = roll(state, 1, 0) + roll(state, -1, 0) + roll(state, 1, 1) + roll(state, -1, 1) - 4 * state;
    const Array turned = state(ellipsis, 0) * square(state(ellipsis, 1));
    state = state + 0.05 * (rates * spread + stack({-turned, turned}, -1));
  }
  return state;
}

/// Burgers' equation on a torus, in four stages.
inline Array runge_kutta(Array u, int steps) {
  const auto slope = [](const Array& a) {
    return 0.1 * (roll(a, 1, 0) + roll(a, -1, 0) - 2 * a) - 0.1 * a * (roll(a, -1, 1) - roll(a, 1, 1));
  };
  for (int step = 0; step < steps; ++step) {
    const Array k1 = slope(u), k2 = slope(u + 0.5 * k1), k3 = slope(u + 0.5 * k2), k4 = slope(u + k3);
    u = u + (k1 + 2 * (k2 + k3) + k4) / 6;
  }
  return u;
}

/// Successive over-relaxation, in red and black sweeps over every other cell.
inline Array over_relaxed(Array a, const Array& source, int steps) {
  const int64_t rows = a.shape()[0], columns = a.shape()[1];
  const Array scaled = 0.5 * source;
  for (int step = 0; step < steps; ++step) {
    for (const auto [row, column] : {std::array{1, 1}, {2, 2}, {1, 2}, {2, 1}}) {
      const auto down = [&, first = row](int by) { return range(first + by, rows - 1 + by, 2); };
      const auto across = [&, first = column](int by) { return range(first + by, columns - 1 + by, 2); };
      const Array near =
          a(down(-1), across(0)) + a(down(1), across(0)) + a(down(0), across(-1)) + a(down(0), across(1));
      a.at(down(0), across(0)) = 0.3 * (near - 0.1 * scaled(down(0), across(0))) - 0.2 * a(down(0), across(0));
    }
    a.at(0) = a(1);
  }
  return a;
}

/// Gauss and Seidel's sweep over the red cells, and then over the others.
inline Array red_black(Array a, const Array& red, int steps) {
  for (int step = 0; step < steps; ++step) {
    a = with_interior(a, where(red, 0.2 * around(a), interior(a)));
    a = with_interior(a, where(red, interior(a), 0.2 * around(a)));
  }
  return a;
}

}  // namespace kiln::test::stencils
