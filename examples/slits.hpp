// The wave equation on a grid: ripples pass through two slits and interfere.
#pragma once

#include <cmath>
#include <cstdint>
#include <kiln/kiln.hpp>
#include <utility>

namespace slits {

using namespace kiln;

/// The height of the water on `n` by `n` cells after `steps` steps, and where the wall stands.
inline std::pair<Array, Array> simulate(int64_t n, int64_t steps, double frequency) {
  const Array x = arange(n, f32) / n, y = x(_, newaxis);
  const Array wall = (abs(x - 0.3) < 0.006) & (abs(abs(y - 0.5) - 0.08) > 0.015);
  const Array source = exp(-(square(x - 0.15) + square(y - 0.5)) / 1e-4);
  const Array shore = maximum(maximum(abs(x - 0.5), abs(y - 0.5)) - 0.42, 0);
  const double dt = 0.5 / static_cast<double>(n);  // waves travel half a cell a step
  const Array damping = 3e4 * dt * shore * shore;  // swallows them at the edges

  const Index inner = range(1, -1), less = range(0, -2), more = range(2, _);
  Array grid = zeros({n + 2, n + 2}), before = zeros({n + 2, n + 2});  // with a still border
  eval(wall, source, damping, grid, before);
  for (int64_t step = 0; step < steps; ++step) {
    const Array u = grid(inner, inner);
    const Array laplacian = grid(less, inner) + grid(more, inner) + grid(inner, less) + grid(inner, more) - 4 * u;
    const Array push = 1.5e5 * dt * dt * std::sin(frequency * dt * static_cast<double>(step)) * source;
    const Array next = (2 * u - (1 - damping) * before(inner, inner) + 0.25 * laplacian + push) / (1 + damping);
    before.at(inner, inner) = where(wall, 0, next);
    std::swap(grid, before);
    eval(grid);
  }
  return {grid(inner, inner), wall};
}

/// Crests are orange, troughs blue and the wall white.
inline Array paint(const Array& u, const Array& wall) {
  const Array crest = maximum(tanh(4 * u), 0), trough = maximum(tanh(-4 * u), 0);
  const Array colour =
      crest(ellipsis, newaxis) * array({255, 150, 40}) + trough(ellipsis, newaxis) * array({40, 130, 255});
  return astype(where(wall(ellipsis, newaxis), 255, colour), u8);
}

}  // namespace slits
