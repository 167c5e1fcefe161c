// A product's unit: the hand-written statements between its two ends. Whoever takes it into a kernel defines those
// first:
//
//   index                a signed type that holds every position in the operands and the result
//   a, b                 `global const` pointers to the operands' first elements, of their stored types
//   load_a(i), load_b(i) element i (which may be negative) from there, cast to the product's dtype, as computed
//   unpack_a(v), ...     the same of a vector of `load_width` stored elements, if that is above 1
//   store(i, v)          takes result i (row-major, of type `index`) in the computed type, and runs the consumers
//   store_vector(i, v)   the same for `store_width` adjacent results from i, a multiple of `store_width`
//   store_some(i, k, v, n)  or, if the unit has a `store_run`, for the first n of them, from i + k. They lie in the
//                        same run as i, so a loop over k finds that run only once
//
// Each result is stored exactly once, for the consumers may overwrite what they read.
#pragma once

#include "../../form/builder.hpp"
#include "product.hpp"

namespace kiln::detail {

struct ProductUnit {
  KernelForm form;  // its parameters are sizes, of the type `index`
  int load_width = 1, store_width = 1;
  Size store_run = 0;  // the results fall into runs of so many
  Size groups = 1;

  /// Makes it the rest of `kernel`, which also takes its name and its work-group.
  void append_to(KernelForm& kernel) const {
    KernelBuilder(kernel).include(form);
    for (const Parameter& size : form.parameters) kernel.parameters.push_back(size);
    kernel.group = form.group;
    kernel.source.name = form.source.name;
    kernel.source.signature += form.source.signature;
    kernel.source.group_size = form.source.group_size;
  }
};

KILN_INLINE ProductUnit product_unit(const Product& product, const Target& target);

}  // namespace kiln::detail
