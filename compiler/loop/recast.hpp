// A loop's kernel knows one shape of body: the batch is the first axis of every value, a fold is along the last, and a
// product is of the batch's rows by weights. This rewrites any other body in that shape.
//
//   a value whose batch is a later axis   is kept with that axis first, and so is a carry
//   matmul(w, x)                          is the transpose of matmul(x', w')
//   any other product                     is a map and a fold
//   a short fold                          is a map of its terms
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../fuse/builder.hpp"

namespace kiln::detail {

/// A copy of `value` that nothing fuses across, since a place is always stored.
KILN_INLINE Value fence(const Graph& graph, int value);

struct Recast {
  Value scan;
  std::vector<Layout> orders{};  // by output: where its elements go in the result. None for a scan as it was written
  int64_t folded = 0;            // the terms of one step's folds that stand for products which are not tiny
  int64_t turned = 0;            // the elements that one step reads or stacks across the way they lie in memory
  bool packed = false;           // its inputs are, and its stacked results are to be
};

/// `scan` is a value of `outer`, which gains the views that the new one takes. Its `live` values are not empty, and
/// none is a convolution or has results. Without `keep_weights`, no product is left.
KILN_INLINE Recast recast(Builder& outer, const Value& scan, const std::vector<bool>& live, bool keep_weights);

}  // namespace kiln::detail
