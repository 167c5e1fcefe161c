// The sum of the gradients that reach one value. Terms wait until all are there, because together they are cheaper:
// those of disjoint slices become one concat, the products of an unrolled loop become one product, and the rows that
// were taken from a table become one scatter.
#pragma once

#include <utility>

#include "../../compiler/graph/layout.hpp"
#include "../../compiler/graph/product_spec.hpp"
#include "../core/array.hpp"
#include "../core/rule.hpp"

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

struct Gradient {
  Array value;
  /// Whether it has zeros for elements that were not chosen, as by where() or a slice. Those play no part, so an
  /// infinite slope must not make NaN of them.
  bool gaps = false;
};

class Cotangent final : public TermSink {
 public:
  KILN_INLINE void add(Array term, bool gaps) override;
  void add(Array term) { add(std::move(term), false); }

  /// The gradient of a view of the value.
  void add_through(Gradient term, const Layout& layout) {
    viewed_.push_back({std::move(term.value), layout, term.gaps});
  }

  void add_product(ProductTerm term) { products_.push_back(std::move(term)); }
  void add_scatter(ScatterTerm term) override { scatters_.push_back(std::move(term)); }

  /// Takes the products that wait, in the order of the forward pass.
  KILN_INLINE Scratch<ProductTerm> take_products();
  Scratch<ScatterTerm> take_scatters() { return std::exchange(scatters_, {}); }

  /// If this is the sum for a view through `layout` and has only slices, hands them to that of the view's source.
  KILN_INLINE bool pass_slices(const Layout& layout, Cotangent& source);

  bool empty() const { return only_products() && products_.empty(); }
  bool only_products() const { return !dense_.value.has_value() && viewed_.empty() && scatters_.empty(); }

  /// Of a sum that is not empty, in the shape and dtype of `value`. It is empty afterwards.
  KILN_INLINE Gradient gradient(const Array& value);
  Array total(const Array& value) { return gradient(value).value; }

  /// The same, but perhaps f32 for f16 and bf16.
  Gradient unrounded(const Array& value) { return take_sum(value, false); }

  struct Viewed {
    Array term;
    Layout layout;
    bool gaps;
  };

 private:
  /// `rounded` says that the sum is about to get the dtype of `value`.
  KILN_INLINE Gradient take_sum(const Array& value, bool rounded);
  KILN_INLINE void apply_views(const Array& value, bool rounded);
  KILN_INLINE void apply_scatters();

  Gradient dense_;
  Scratch<Viewed> viewed_;
  Scratch<ProductTerm> products_;
  Scratch<ScatterTerm> scatters_;
};

}  // namespace kiln::detail
