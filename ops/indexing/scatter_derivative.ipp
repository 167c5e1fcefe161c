#pragma once

#include <cmath>

#include "../core/primitives.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "indexing.hpp"
#include "scatter_derivative.hpp"

namespace kiln::detail {

namespace unscattering {

/// Of several updates for one place, only the last has any effect.
inline Arrays of_assignment(const char* op, const Backward& back) {
  const Array &indices = back.inputs[1], &updates = back.inputs[2];
  Arrays grads(3);
  if (back.wanted[0])
    grads[0] = scatter_along(op, ScatterMode::assign, back.cotangent(), indices, constant_like(updates, 0));
  if (!back.wanted[2]) return grads;
  const Shape& each = shape_of(indices);
  const Array turns = view(iota({each[1]}, i64), each, Strides{0, 1, 0});
  const Array last = scatter_along(op, ScatterMode::assign,
                                   scalar(0, i64, {each[0], shape_of(back.inputs[0])[1], each[2]}), indices, turns);
  grads[2] = where(gather_along(op, last, indices) == turns, gather_along(op, back.cotangent(), indices), 0);
  return grads;
}

/// What is folded into a place: its element of the base, input 0, and its updates, input 2.
struct Terms {
  const char* op;
  const Backward& back;

  Array of(size_t input) const { return widened(back.inputs[input]); }

  /// For each term of that input, the value that its place has.
  Array at(size_t input, const Array& by_place) const {
    return input == 0 ? by_place : gather_along(op, by_place, back.inputs[1]);
  }

  /// For each place, the fold of what `f` makes of its terms.
  Array folded(ScatterMode mode, Array (*f)(const Array&)) const {
    return scatter_along(op, mode, f(of(0)), back.inputs[1], f(of(2)));
  }

  /// For each term, the sum of what `f` makes of the others at its place.
  Array of_others(size_t input, Array (*f)(const Array&)) const {
    return at(input, folded(ScatterMode::add, f)) - f(of(input));
  }
};

/// Equal extremes share the gradient.
inline Arrays of_extreme(const Terms& terms) {
  const Backward& back = terms.back;
  const Array extremes = widened(back.output()), g = widened(back.cotangent());
  const auto hit = [&](size_t k) { return terms.of(k) == terms.at(k, extremes) || isnan(terms.of(k)); };
  const Array ties =
      scatter_along(terms.op, ScatterMode::add, astype(hit(0), i64), back.inputs[1], astype(hit(2), i64));
  const Array shares = g / astype(ties, g.dtype());
  for (const size_t k : {0, 2}) {
    if (back.wanted[k]) back.sums[k]->add(where(hit(k), terms.at(k, shares), 0), true);
  }
  return {};
}

/// Each factor gets the product of the others. Zeros and infinities cannot be divided out, so they are counted.
inline Array of_factors(const Terms& terms, size_t k) {
  const auto plain = [](const Array& x) { return where(x == 0, 1, where(isinf(x), sign(x), x)); };
  const Array others = terms.at(k, terms.folded(ScatterMode::multiply, plain)) / plain(terms.of(k));
  const Array zeros = terms.of_others(k, [](const Array& x) { return astype(x == 0, i64); });
  const Array infinities = terms.of_others(k, [](const Array& x) { return astype(isinf(x), i64); });
  // The one other zero is a factor like any other to the next derivative.
  const Array zero = terms.of_others(k, [](const Array& x) { return where(x == 0, x, 0); });
  const Array product = where(zeros == 0, others, weighted(where(zeros == 1, zero, 0), others));
  return weighted(widened(terms.at(k, terms.back.cotangent())), product * where(infinities > 0, INFINITY, 1));
}

}  // namespace unscattering

KILN_INLINE Arrays scatter_derivative(const char* op, ScatterMode mode, const Backward& back) {
  using namespace unscattering;
  const Terms terms{op, back};
  if (mode == ScatterMode::assign) return of_assignment(op, back);
  if (mode == ScatterMode::maximum || mode == ScatterMode::minimum) return of_extreme(terms);
  Arrays grads(3);
  for (const size_t k : {0, 2}) {
    if (back.wanted[k]) grads[k] = mode == ScatterMode::add ? terms.at(k, back.cotangent()) : of_factors(terms, k);
  }
  return grads;
}

}  // namespace kiln::detail
