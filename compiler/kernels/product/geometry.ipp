#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "../../graph/layout.hpp"
#include "geometry.hpp"

namespace kiln::detail {
namespace geometry {

inline Size count(const Digits& digits) {
  Size product = 1;
  for (const Digit& digit : digits) product *= digit.size;
  return product;
}

inline Digit whole_axis(const ProductOperand& array, int axis) { return {array.shape[axis], array.strides[axis]}; }

inline Matrix matmul_matrix(const ProductOperand& array, bool transposed) {
  const int rank = array.shape.size();
  Matrix matrix;
  for (int axis = 0; axis < rank - 2; ++axis) matrix.batch.push_back(whole_axis(array, axis));
  matrix.line = {whole_axis(array, rank - 2)};
  matrix.term = {whole_axis(array, rank - 1)};
  if (transposed) std::swap(matrix.line, matrix.term);
  return matrix;
}

/// Starts a matrix whose batches are the groups along `axis`; gives the digit of the channels within a group.
inline Digit split_groups(Matrix& matrix, const ProductOperand& array, int axis, int64_t groups) {
  const Size channels = array.shape[axis] / groups;
  matrix.batch = {{groups, channels * array.strides[axis]}};
  return {channels, array.strides[axis]};
}

/// One spatial axis of an array as origin + line digit * line step + term digit * term step.
struct Walk {
  Size origin = 0;
  Size line_size = 1;
  int64_t line_step = 0;
  Size term_size = 1;
  int64_t term_step = 0;
  int64_t pitch = 1;
};

enum class Fixed { none, line, term, both };

inline void add_walk(Matrix& matrix, const ProductOperand& array, int side, const Walk& walk, Fixed fixed) {
  const Size stride = array.strides[2 + side], folded = walk.pitch == 1 ? stride : Size();
  const auto digit = [&](Size size, int64_t step, Fixed which) {
    Digit made{.size = size, .stride = step * folded, .fixed = fixed == which || fixed == Fixed::both};
    made.moves[side] = step;
    return made;
  };
  matrix.line.push_back(digit(walk.line_size, walk.line_step, Fixed::line));
  matrix.term.push_back(digit(walk.term_size, walk.term_step, Fixed::term));
  matrix.offset += walk.origin * folded;
  matrix.borders[side] = {walk.origin, array.shape[2 + side] * walk.pitch, walk.pitch, stride};
}

/// The three arrays of a convolution, whichever of them is the result.
struct Convolution {
  ProductSpec spec;
  ProductOperand input, weights, output;

  /// Lines are output channels; terms are (input channel, y, x).
  Matrix filters() const {
    Matrix matrix;
    matrix.line = {split_groups(matrix, weights, 0, spec.groups)};
    matrix.term = {whole_axis(weights, 1), whole_axis(weights, 2), whole_axis(weights, 3)};
    matrix.term[1].fixed = matrix.term[2].fixed = true;
    return matrix;
  }

  /// Lines are output channels; terms are (image, y, x).
  Matrix planes() const {
    Matrix matrix;
    matrix.line = {split_groups(matrix, output, 1, spec.groups)};
    matrix.term = {whole_axis(output, 0), whole_axis(output, 2), whole_axis(output, 3)};
    return matrix;
  }

  /// The im2col matrix: lines as the terms of planes(), and terms as those of filters().
  Matrix patches() const {
    Matrix matrix;
    matrix.line = {whole_axis(input, 0)};
    matrix.term = {split_groups(matrix, input, 1, spec.groups)};
    for (const int side : {0, 1}) {
      const Walk walk{-spec.padding[side], output.shape[2 + side], spec.stride[side], weights.shape[2 + side],
                      spec.dilation[side]};
      add_walk(matrix, input, side, walk, Fixed::term);
    }
    return matrix;
  }
};

inline Matrix transposed(Matrix matrix) {
  std::swap(matrix.line, matrix.term);
  return matrix;
}

/// Makes the slowest digit, which is a channel, the fastest.
inline void count_channels_last(Digits& digits) { std::rotate(digits.begin(), digits.begin() + 1, digits.end()); }

/// Whether the weights' (output channel, x) are one run, as in the order (input channel, y, output channel, x).
inline bool lies_by_window_rows(const ProductOperand& weights) {
  return weights.strides[0] == weights.shape[3] && (weights.strides[3] == 1 || weights.shape[3] == 1);
}

/// The input's gradient is computed in blocks of pixels, each pixel of a block being a row of its own, with the filter
/// shifted to suit it. A block as large as the stride spares the terms that a stride skips. A larger one gives a layer
/// with few input channels enough rows to fill a tile, for a slightly wider window.
inline std::array<int64_t, 2> pixel_block(const Convolution& conv) {
  std::array<int64_t, 2> block{};
  for (const int side : {0, 1}) block[side] = conv.spec.dilation[side] == 1 ? conv.spec.stride[side] : 1;
  const auto grow = [&](int side, int64_t enough_rows) {
    const bool thin = conv.weights.shape[1] * block[0] * block[1] < enough_rows;
    if (thin && conv.spec.dilation[side] == 1 && 4 * block[side] <= conv.weights.shape[2 + side]) block[side] *= 2;
  };
  for (const int side : {0, 1, 0, 1, 0, 1}) grow(side, 32);
  if (lies_by_window_rows(conv.weights) || lies_last(conv.output)) grow(0, 128);
  return block;
}

/// Rows are (input channel, y, x in a block), columns (image, y, x of the block), terms (output channel, y, x),
/// or (y, output channel, x) or (y, x, output channel) if the operands lie so.
inline Geometry input_grad(const Convolution& conv) {
  Geometry g;
  g.a.line = {whole_axis(conv.weights, 1)};
  g.a.term = {split_groups(g.a, conv.weights, 0, conv.spec.groups)};
  g.b.line = {whole_axis(conv.output, 0)};
  g.b.term = {split_groups(g.b, conv.output, 1, conv.spec.groups)};
  g.c.line = {split_groups(g.c, conv.input, 1, conv.spec.groups)};
  g.c.term = {whole_axis(conv.input, 0)};
  const std::array<int64_t, 2> blocks = pixel_block(conv);
  for (const int side : {0, 1}) {
    const int64_t stride = conv.spec.stride[side], padding = conv.spec.padding[side], block = blocks[side];
    const Size window = conv.weights.shape[2 + side], size = conv.input.shape[2 + side];
    const Size pixels = lesser(block, size), places = ceil_div(size, block);
    add_walk(g.c, conv.input, side, {0, pixels, 1, places, block}, Fixed::line);
    if (block == 1) {
      add_walk(g.a, conv.weights, side, {0, 1, 0, window, 1}, Fixed::both);
      add_walk(g.b, conv.output, side, {padding, size, 1, window, -conv.spec.dilation[side], stride}, Fixed::term);
      continue;
    }
    // The outputs that the first block meets are last, last - 1, and so on.
    const int64_t last = (padding + block - 1) / stride, first_tap = padding - last * stride;
    const int64_t taps = ceil_div(window - first_tap, stride);
    add_walk(g.a, conv.weights, side, {first_tap, pixels, 1, taps, stride}, Fixed::both);
    add_walk(g.b, conv.output, side, {last, places, block / stride, taps, -1}, Fixed::term);
  }
  if (lies_last(conv.output)) {
    for (Matrix* matrix : {&g.a, &g.b}) count_channels_last(matrix->term);
  } else if (lies_by_window_rows(conv.weights)) {
    for (Matrix* matrix : {&g.a, &g.b}) std::swap(matrix->term[0], matrix->term[1]);
  } else {
    return g;
  }
  const Digit &taps = g.b.term[0], &rows = g.b.line[1];
  if (taps.size > 1 && taps.moves[0] == -1 && g.b.borders[0].pitch == 1) {
    g.band = Band{rows.size, g.b.line[2].size, rows.moves[0], count(g.b.term) / taps.size};
  }
  return g;
}

inline Geometry unsimplified(const Product& product) {
  const ProductOperand result{product.result, result_strides(product)};
  switch (product.spec.form) {
    case ProductSpec::Form::convolution: {
      const Convolution conv{product.spec, product.a, product.b, result};
      Geometry g{.a = conv.filters(), .b = conv.patches(), .c = conv.planes()};
      if (lies_last(conv.input)) {
        for (Matrix* matrix : {&g.a, &g.b}) count_channels_last(matrix->term);
      }
      return g;
    }
    case ProductSpec::Form::weight_grad: {
      const Convolution conv{product.spec, product.a, result, product.b};
      Geometry g{.a = conv.planes(), .b = transposed(conv.patches()), .c = conv.filters()};
      if (lies_last(conv.input)) {
        for (Digits* digits : {&g.b.line, &g.c.term}) count_channels_last(*digits);
      }
      return g;
    }
    case ProductSpec::Form::input_grad: return input_grad({product.spec, result, product.b, product.a});
    case ProductSpec::Form::matmul: break;
  }
  return {.a = matmul_matrix(product.a, false), .b = matmul_matrix(product.b, true), .c = matmul_matrix(result, false)};
}

/// The transposed product, whose rows are pixels and whose columns are channels.
inline Geometry by_pixels(Geometry g) {
  for (Matrix* matrix : {&g.a, &g.c}) count_channels_last(matrix->line);
  return {.a = std::move(g.b), .b = std::move(g.a), .c = transposed(std::move(g.c))};
}

inline void drop_unless_crossed(Matrix& matrix, int side) {
  Border& border = matrix.borders[side];
  Size low = border.origin, high = border.origin;
  for (const Digits* digits : {&matrix.line, &matrix.term}) {
    for (const Digit& digit : *digits) (digit.moves[side] < 0 ? low : high) += digit.moves[side] * (digit.size - 1);
  }
  if (border.pitch > 1 || (border.extent > 0 && (low < 0 || high >= border.extent))) return;
  border = {};
  for (Digits* digits : {&matrix.line, &matrix.term}) {
    for (Digit& digit : *digits) digit.moves[side] = 0;
  }
}

inline bool is_still(const Digit& digit) { return digit.moves[0] == 0 && digit.moves[1] == 0; }

inline Digits merged(const Digits& digits) {
  Digits kept;
  for (const Digit& digit : digits) {
    if (digit.size == 1) continue;
    if (!kept.empty() && is_still(kept.back()) && is_still(digit) && kept.back().stride == digit.stride * digit.size) {
      kept.back() = {kept.back().size * digit.size, digit.stride, {}, kept.back().fixed && digit.fixed};
    } else {
      kept.push_back(digit);
    }
  }
  return kept;
}

/// How many steps of the fastest digit stay within a cache line or so.
inline Size locality(const Digits& digits) {
  if (digits.empty() || digits.back().stride == 0) return 0;
  return lesser(digits.back().size, 32 / magnitude(digits.back().stride));
}

}  // namespace geometry

KILN_INLINE Sizes result_strides(const Product& product) {
  const Sizes& shape = product.result;
  if (product.spec.channels_last == 0) return dense_strides_of(shape);
  return {shape[2] * shape[3] * shape[1], 1, shape[3] * shape[1], shape[1]};
}

KILN_INLINE Geometry geometry_of(const Product& product) {
  Geometry g = geometry::unsimplified(product);
  if (product.spec.channels_last != 0) g = geometry::by_pixels(std::move(g));
  g.batches = geometry::count(g.a.batch);
  g.m = geometry::count(g.a.line);
  g.n = geometry::count(g.b.line);
  g.k = geometry::count(g.a.term);
  for (Matrix* matrix : {&g.a, &g.b, &g.c}) {
    matrix->work = work_of(g.batches * g.m * g.n, g.k);
    for (const int side : {0, 1}) geometry::drop_unless_crossed(*matrix, side);
    for (Digits* digits : {&matrix->batch, &matrix->line, &matrix->term}) *digits = geometry::merged(*digits);
  }
  if (g.b.borders[0].extent == 0) g.band.reset();
  if (g.band) g.a.band_terms = g.b.band_terms = g.band->tap_terms;
  return g;
}

KILN_INLINE bool runs_along_terms(const Matrix& matrix) {
  return geometry::locality(matrix.term) > geometry::locality(matrix.line);
}

KILN_INLINE Size adjacent_run(const Matrix& matrix, const Digits& along) {
  if (along.empty() || along.back().stride != 1 || has_borders(matrix)) return 1;
  Size run = gcd_of(along.back().size, matrix.offset);
  for (const Digits* digits : {&matrix.batch, &matrix.line, &matrix.term}) {
    for (const Digit& digit : *digits) run = &digit == &along.back() ? run : gcd_of(run, digit.stride);
  }
  return run;
}

KILN_INLINE Size longest_run(const Matrix& matrix, bool along_terms, Size limit) {
  const Digits& along = along_terms ? matrix.term : matrix.line;
  if (along.empty() || along.back().stride != 1 || !geometry::is_still(along.back())) return 1;
  if (matrix.borders[0].pitch > 1 || matrix.borders[1].pitch > 1) return 1;
  Size run = gcd_of(gcd_of(greater(limit, 1), 1 << 30), matrix.offset);
  if (along_terms) run = gcd_of(run, matrix.band_terms);
  for (const Digits* digits : {&matrix.batch, &matrix.line, &matrix.term}) {
    for (const Digit& digit : *digits) run = gcd_of(run, &digit == &along.back() ? digit.size : digit.stride);
  }
  return run;
}

KILN_INLINE Size longest_run(const ProductOperand& array, const Matrix& matrix, bool along_terms, int limit) {
  return longest_run(matrix, along_terms, lesser(limit & -limit, lesser(array.alignment, 16) / size_of(array.stored)));
}

}  // namespace kiln::detail
