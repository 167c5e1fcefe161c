// Sees every product, convolutions too, as a batch of matrix products  c(i, j) = sum over t of a(i, t) * b(j, t).
//
// Each of the indices is a number in a mixed radix, and each of its digits steps through memory with a stride of its
// own. A convolution's term t has the digits (channel, y, x) of the window and its column j has (image, y, x) of the
// output, so the im2col matrix is only a way of counting. The tile kernels know nothing else of convolutions.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "product.hpp"

namespace kiln::detail {

struct Digit {
  Size size = 1;
  Size stride = 0;
  std::array<int64_t, 2> moves{};  // how far a step goes along the y and x of Matrix::borders
  bool fixed = false;              // the kernel may specialise on the size
};
using Digits = std::vector<Digit>;  // the slowest first

/// A coordinate that may leave its image. Outside it, an operand is zero and a result is dropped.
struct Border {
  Size origin = 0;
  Size extent = 0;    // 0 where nothing has to be checked
  int64_t pitch = 1;  // above 1, elements lie only at its multiples, `stride` apart, and digits' strides leave them out
  Size stride = 0;
};

/// Where the elements of an operand or the result lie. For the result, `line` is the row and `term` the column.
struct Matrix {
  Digits batch, line, term;
  Size offset = 0;
  std::array<Border, 2> borders{};
  Size work = 0;        // the whole product's multiply-adds
  Size band_terms = 0;  // under a Band, a tile's terms start and end at multiples of this
};

inline bool has_borders(const Matrix& matrix) { return matrix.borders[0].extent > 0 || matrix.borders[1].extent > 0; }

/// Whether a matrix's `digits`, those of its lines or its terms, count adjacent elements that are all there.
inline bool is_dense(const Matrix& matrix, const Digits& digits) {
  return digits.size() == 1 && digits[0].stride == 1 && !has_borders(matrix);
}

/// A convolution takes its rows from its second array, unless the channels of its result lie last.
inline const ProductOperand& row_operand(const Product& p) {
  return p.spec.form == ProductSpec::Form::matmul || p.spec.channels_last != 0 ? p.a : p.b;
}
inline const ProductOperand& column_operand(const Product& p) { return &row_operand(p) == &p.a ? p.b : p.a; }

/// Where the columns are (image, y, x) and the terms' slowest digit is a row of the window, a tile whose columns lie
/// near the top or the bottom of an image leaves out the rows that meet only padding.
struct Band {
  Size rows, row_columns;  // of an image
  int64_t row_step;        // how far the next of them is along b's y
  Size tap_terms;          // in a row of the window; the next one is 1 back along y
};

struct Geometry {
  Size batches = 1, m = 1, n = 1, k = 1;
  Matrix a, b, c;
  std::optional<Band> band{};
};

/// Whether the channels of a convolution's operand lie last: side by side in memory.
inline bool lies_last(const ProductOperand& images) { return images.strides[1] == 1; }

/// The shape of a convolution's weights, whichever of its arrays they are.
inline const Sizes& filters_of(const Product& p) {
  return p.spec.form == ProductSpec::Form::weight_grad ? p.result : p.b.shape;
}

/// Along the axes of `product.result`.
KILN_INLINE Sizes result_strides(const Product& product);

/// With the fewest digits and borders that say the same.
KILN_INLINE Geometry geometry_of(const Product& product);

/// Whether neighbours in memory are neighbouring terms, more than neighbouring lines.
KILN_INLINE bool runs_along_terms(const Matrix& matrix);

/// The widest power of two up to `limit` such that all runs of so many terms, or lines, are adjacent and aligned.
KILN_INLINE Size longest_run(const Matrix& matrix, bool along_terms, Size limit);

/// The same within the alignment of `array`, and within 16 bytes.
KILN_INLINE Size longest_run(const ProductOperand& array, const Matrix& matrix, bool along_terms, int limit);

/// The longest runs of adjacent elements, `along` its lines or its terms, that all start at a multiple of their length,
/// whatever that is.
KILN_INLINE Size adjacent_run(const Matrix& matrix, const Digits& along);

/// A product of fewer multiply-adds takes the time of its launch, however it reads.
inline constexpr int64_t slight_work = 1 << 22;

/// Those runs, as far as a kernel relies on them.
inline int run_width(const Matrix& matrix, bool along_terms, int limit) {
  return safe_width(longest_run(matrix, along_terms, limit), matrix.work, slight_work);
}
inline int widest_run(const ProductOperand& array, const Matrix& matrix, bool along_terms, int limit) {
  return safe_width(longest_run(array, matrix, along_terms, limit), matrix.work, slight_work);
}

}  // namespace kiln::detail
