// Factorisations and substitution on the device, of matrices [batch, n, n] in f32 or f64. None has a gradient.
//
// A small matrix takes one launch. A large one is a single array that is changed in place: routines work on its narrow
// panels, and ordinary products between them do nearly all of the arithmetic. Panels are gathered into wide bands, so
// that most terms are in products deep enough to run at full speed.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include "../../compiler/kernels/linalg/cholesky.hpp"
#include "../../compiler/kernels/linalg/lu.hpp"
#include "../../compiler/kernels/linalg/triangular.hpp"
#include "../arrange/rearrange.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"

namespace kiln::detail::factoring {

using linalg::Diagonal;
using linalg::Triangle;

/// In columns: the widest block that one launch factors or solves by, a panel of a larger matrix, and a band.
/// Estimates.
inline constexpr int64_t block_width = 64, panel_width = 32, band_width = 256;

inline Array part_of(const Array& x, Stretch rows, Stretch columns) {
  return x(_, range(rows.first, rows.end()), range(columns.first, columns.end()));
}

/// With all the digits of f32, whatever set_matmul_precision() says.
inline void subtract_product(Array& x, Stretch rows, Stretch columns, const Array& a, const Array& b) {
  x.at(_, range(rows.first, rows.end()), range(columns.first, columns.end())) -=
      product({}, a, b, {shape_of(x)[0], rows.count, columns.count});
}

inline Array check_of(const char* op, const char* defect, const Array& matrices) {
  return check_node({.operation = op, .bound = shape_of(matrices)[0], .defect = defect}, {}, matrices);
}

inline Array through(std::shared_ptr<const Routine> routine, const Arrays& inputs) {
  return call_for_one(std::move(routine), inputs, {shape_of(inputs[0]), inputs[0].dtype()});
}

// ---- Cholesky

/// Each block first takes the terms of the columns to its left, so nothing above the diagonal blocks is computed.
inline void cholesky_columns(Array& a, Stretch columns, const Array& check) {
  const int64_t n = shape_of(a)[1], width = columns.count > band_width ? band_width : panel_width;
  for (int64_t first = columns.first; first < columns.end(); first += width) {
    const Stretch own{first, std::min(width, columns.end() - first)};
    const Stretch rows{first, n - first}, left{columns.first, first - columns.first};
    if (left.count > 0) subtract_product(a, rows, own, part_of(a, rows, left), matrix_transpose(part_of(a, own, left)));
    if (own.count > panel_width) {
      cholesky_columns(a, own, check);
    } else if (own.end() < n) {
      a = through(std::make_shared<Cholesky>(Cholesky::Part::panel, own), {a, check});
    }
  }
}

inline Array cholesky_factor(Array a) {
  const int64_t n = shape_of(a)[1];
  const Array check = check_of("cholesky", "is not positive definite", a);
  if (n <= block_width)
    return through(std::make_shared<Cholesky>(Cholesky::Part::whole, Stretch{0, block_width}), {a, check});
  cholesky_columns(a, {0, n}, check);
  return tril(through(std::make_shared<Cholesky>(Cholesky::Part::diagonal, Stretch{0, panel_width}), {a, check}));
}

// ---- Substitution

/// Solves in `x` by halves. `triangles` holds nothing if the job is within `x`.
inline void substitute_rows(Array& x, const Array& triangles, Substitute::Job job, const Array& check) {
  const Stretch rows = job.rows, columns = job.within.value_or(Stretch{0, shape_of(x)[2]});
  if (rows.count <= block_width) {
    x = through(std::make_shared<Substitute>(job), job.within ? Arrays{x, check} : Arrays{x, triangles, check});
    return;
  }
  const int64_t half = ceil_div(rows.count, 2 * block_width) * block_width;
  Stretch earlier{rows.first, half}, later{rows.first + half, rows.count - half};
  if (job.triangle == Triangle::upper) std::swap(earlier, later);
  job.rows = earlier;
  substitute_rows(x, triangles, job, check);
  subtract_product(x, later, columns, part_of(job.within ? x : triangles, later, earlier),
                   part_of(x, earlier, columns));
  job.rows = later;
  substitute_rows(x, triangles, job, check);
}

/// For right-hand sides [batch, n, m].
inline Array substituted(const char* op, const Array& triangles, Array b, Triangle triangle, Diagonal diagonal) {
  const int64_t n = shape_of(b)[1];
  const bool whole = n <= block_width;
  substitute_rows(b, triangles, {triangle, diagonal, {0, whole ? block_width : n}, {}, whole},
                  check_of(op, "is singular", b));
  return b;
}

// ---- Elimination

/// Row i of L U is row order[i] of the matrix. A singular one has a 0 on the diagonal of U.
struct Lu {
  Array factors;  // U, and below it L, whose diagonal is ones
  Array order;    // as EliminatePanel's
};

inline void eliminate_panel(Lu& lu, Stretch panel, bool whole) {
  const Shape shape = shape_of(lu.factors);
  const Arrays results = call(std::make_shared<EliminatePanel>(panel, whole),
                              panel.first > 0 ? Arrays{lu.factors, lu.order} : Arrays{lu.factors},
                              {{shape, lu.factors.dtype()}, {Shape{shape[0], shape[1] + 1}, i32}});
  lu = {results[0], results[1]};
}

/// A tall panel is narrower, to stay in local memory.
inline int64_t width_of_panel(const Array& a, int64_t height) {
  constexpr int64_t narrowest = 8;
  const Target& target = node_of(a).context()->target();
  const auto fits = [&](int64_t width) {
    return !target.gpu || height <= panel_workspace(a.dtype(), 1, height, width, target).local_rows(target);
  };
  int64_t width = panel_width;
  while (width > narrowest && !fits(width)) width /= 2;
  return width;
}

inline void eliminate_columns(Lu& lu, Stretch columns, const Array& check) {
  Array& a = lu.factors;
  const int64_t n = shape_of(a)[1], panel = width_of_panel(a, n - columns.first);
  const int64_t width = columns.count > band_width ? band_width : panel;
  for (int64_t first = columns.first; first < columns.end(); first += width) {
    const Stretch own{first, std::min(width, columns.end() - first)};
    const Stretch below{own.end(), n - own.end()}, right{own.end(), columns.end() - own.end()};
    if (own.count > panel) {
      eliminate_columns(lu, own, check);
    } else {
      eliminate_panel(lu, own, false);
    }
    if (right.count == 0) return;
    substitute_rows(a, {}, {Triangle::lower, Diagonal::unit, own, right}, check);
    subtract_product(a, below, right, part_of(a, below, own), part_of(a, own, right));
  }
}

inline Lu eliminated(const Array& a) {
  const int64_t n = shape_of(a)[1];
  Lu lu{a, {}};
  if (n <= block_width) {
    eliminate_panel(lu, {0, block_width}, true);
  } else {
    eliminate_columns(lu, {0, n}, check_of("lu", "is singular", a));  // which no unit diagonal is
  }
  return lu;
}

}  // namespace kiln::detail::factoring
