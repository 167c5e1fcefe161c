// The programs of programs.hpp as loops in double precision. Each takes the same inputs, and the side of its grid or
// the length of its vector as `n`.
#pragma once

#include <cstddef>

#include "../host_layers.hpp"

namespace bench::host {

Vector jacobi(const Vectors& v, size_t n, int turns);
Vector heat_3d(const Vectors& v, size_t n, int turns);
Vector lattice_boltzmann(const Vectors& v, size_t n, int turns);
Vector cavity_flow(const Vectors& v, size_t n, int turns);
Vector conjugate_gradient(const Vectors& v, size_t n, int turns);
Vector thomas(const Vectors& v, size_t n, int turns);
Vector mandelbrot(const Vectors& v, size_t n, int turns);
Vector nbody(const Vectors& v, size_t n, int turns);
Vector spmv(const Vectors& v, size_t n, int turns);

/// No simulation, but the price for a lognormal average with the true mean and variance. It is within 0.5%.
Vector monte_carlo(const Vectors& v, size_t n, int turns);

}  // namespace bench::host
