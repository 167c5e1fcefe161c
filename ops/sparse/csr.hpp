// Sparse matrices in compressed rows, and their products with dense arrays.
#pragma once

#include "../core/array.hpp"

namespace kiln {

namespace detail {

/// Where the entries of a matrix are, in row-major order.
struct SparsePattern {
  Array starts, rows, columns;
  Array in_transpose;  // the place of each among the entries of the transpose
};

}  // namespace detail

namespace sparse {

/// A value, as an Array is, and as lazy. Gradients flow to the values that it is made from.
class Csr {
 public:
  /// From three vectors: entry k is values(k), at rows(k) and columns(k), in any order. Entries for one place add up.
  /// An index outside `shape`, a negative one too, spoils what is computed from it.
  KILN_INLINE Csr(const Array& rows, const Array& columns, const Array& values, const Shape& shape);

  const Shape& shape() const { return shape_; }
  DType dtype() const { return values_.dtype(); }

  /// Row r has the entries from row_starts()(r) up to row_starts()(r + 1), as i64.
  const Array& row_starts() const { return own_.starts; }

  // Of each entry, in row-major order. Indices are i32.
  const Array& rows() const { return own_.rows; }
  const Array& columns() const { return own_.columns; }
  const Array& values() const { return values_; }

  /// The same places with other values, in the order of values(). Nothing is sorted again.
  KILN_INLINE Csr with_values(const Array& values) const;

  KILN_INLINE Csr transposed() const;
  KILN_INLINE Array to_dense() const;

  // For Kiln's own use.
  const detail::SparsePattern& detail_pattern(bool transposed) const { return transposed ? transposed_ : own_; }

 private:
  Shape shape_;
  detail::SparsePattern own_, transposed_;  // the second is computed only if it is used
  Array values_;
};

// The dense operand is as matmul()'s: a vector, a matrix, or a batch of them.
KILN_INLINE Array matmul(const Csr& a, const Array& b);
KILN_INLINE Array matmul(const Array& a, const Csr& b);

}  // namespace sparse
}  // namespace kiln
