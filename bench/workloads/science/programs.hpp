// Scientific programs as a NumPy user writes them: slices and plain loops. Each takes its inputs as `v`.
#pragma once

#include <cstdint>

#include "../../harness/bench.hpp"

namespace bench::science {

/// How a program's loop is written.
struct Turns {
  enum Way : uint8_t { eval_each, no_eval, by_scan };

  int count;
  Way way;

  template <class... Values>
  void end(const Values&... values) const {
    if (way == eval_each) kiln::eval(values...);
  }
};

Array jacobi(const Arrays& v, Turns turns);
Array heat_3d(const Arrays& v, Turns turns);

/// D2Q9, from a factor on each direction's weight and a mask of solid cells.
Array lattice_boltzmann(const Arrays& v, Turns turns);

/// Navier-Stokes under a moving lid, on a grid of unit spacing. A turn relaxes the pressure 50 times.
Array cavity_flow(const Arrays& v, Turns turns);

/// Poisson's equation, from its right-hand side.
Array conjugate_gradient(const Arrays& v, Turns turns);

/// A tridiagonal system in each column, from its three diagonals and its right-hand side. The rows are the turns.
Array thomas(const Arrays& v, Turns turns);

/// The turns before each point escapes, from a row of real parts and a column of imaginary ones.
Array mandelbrot(const Arrays& v, Turns turns);

/// The price of an Asian call, from each path's spot price. A turn is a day.
Array monte_carlo(const Arrays& v, Turns turns);

/// The velocities, from positions and masses.
Array nbody(const Arrays& v, Turns turns);

/// Products of a sparse matrix, as each entry's row, column and value, with a vector.
Array spmv(const Arrays& v, Turns turns);

}  // namespace bench::science
