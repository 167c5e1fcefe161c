// The sum of the gradients that reach one value. Terms wait until all are there, because together they are cheaper:
// those of disjoint slices become one concat, and the products of an unrolled loop become one product.
#pragma once

#include <vector>

#include "../../compiler/graph/layout.hpp"
#include "../../compiler/kernels/product.hpp"
#include "../array.hpp"

namespace kiln::detail {

/// A matrix, or its transpose.
struct Factor {
  Array matrix;
  bool transposed;
};

/// The transpose of `left` [k, m], times `right` [k, n].
struct ProductTerm {
  Factor left, right;
  ProductSpec spec;
};

KILN_INLINE Array oriented(const Factor& factor);

class Cotangent {
 public:
  /// In any shape of the value's size.
  KILN_INLINE void add(Array term);

  /// The gradient of a view of the value.
  void add_through(Array term, const Layout& layout) { viewed_.push_back({std::move(term), layout}); }

  void add_product(ProductTerm term) { products_.push_back(std::move(term)); }

  /// Takes the products that wait, in the order of the forward pass.
  KILN_INLINE std::vector<ProductTerm> take_products();

  bool empty() const { return !dense_.has_value() && viewed_.empty() && products_.empty(); }
  bool only_products() const { return !dense_.has_value() && viewed_.empty(); }

  /// Of a sum that is not empty, in the shape of `value`. It is empty afterwards.
  KILN_INLINE Array total(const Array& value);

  struct Viewed {
    Array term;
    Layout layout;
  };

 private:
  Array dense_;
  std::vector<Viewed> viewed_;
  std::vector<ProductTerm> products_;
};

}  // namespace kiln::detail
