// Looking through views, to what a kernel really reads.
#pragma once

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"
#include "../kernels/product/product.hpp"

namespace kiln::detail {

/// The elements of `value` that `layout` picks.
struct Reading {
  int value;
  Layout layout;
};

/// The same elements, of the first value that is no view, or is a view that `layout` does not compose with.
KILN_INLINE Reading through_views(const Graph& graph, int value, const Layout& layout);

/// All of a product's operand 0 or 1, as a hand-written kernel reads it: through views as long as there is a stride
/// along each axis, and through a cast of what is in memory anyway, unless the kernel would redo that many times.
KILN_INLINE Reading strided_operand(const Graph& graph, const Value& product, int operand);

/// In bytes, up to 64, of the element at `offset` from the start of `value`.
KILN_INLINE Size alignment_of(const Value& value, Size offset);

KILN_INLINE Product describe_product(const Graph& graph, const Value& product);

/// Equal only if the sizes are the very same formulas, so that the guards on one product are those on the other.
KILN_INLINE Digest digest_of(const Product& product);

/// The product with its terms cut into runs. Those of f16 and bf16 are f32; the operands still tell the dtype.
KILN_INLINE Value in_parts(Value product, int64_t parts);

}  // namespace kiln::detail
