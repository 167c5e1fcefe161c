// Matrix products and convolutions: what the fuser asks of the hand-written kernels. unit.hpp has what the emitter
// gets.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "../../base/dtype.hpp"
#include "../../base/linkage.hpp"
#include "../../base/size.hpp"
#include "../../base/target.hpp"
#include "../../graph/product_spec.hpp"

namespace kiln::detail {

struct ProductOperand {
  Sizes shape;
  Sizes strides{};     // in elements: any, zero and negative ones too
  DType stored = f32;  // differs from the product's dtype where a cast is folded into the load
  Size alignment = 1;  // the first element's address is a multiple of so many bytes, up to 64
};

/// A product with at least one result, and at least one term in each.
struct Product {
  ProductSpec spec;
  DType dtype = f32;  // any but boolean; f16 and bf16 accumulate in float
  ProductOperand a, b;
  Sizes result;
  int64_t parts = 1;  // above 1, the terms are cut into so many runs, and the results are [parts, result...]

  // What the emitter knows of the consumers.
  int consumer_cost = 0;  // for each result, in additions
  bool rounded = false;   // they take the sums rounded to f16 or bf16
  bool wide = false;      // positions take 64 bits
};

/// The `consumer_cost` of results that are only stored.
inline constexpr int plain_store = 2;

/// Of a unit's parameters.
inline constexpr int max_product_sizes = 56;

/// The multiply-adds for so many results of so many terms, or 2^62 if they are more.
inline Size work_of(Size results, Size terms) {
  const SizeFunction saturating = [](int64_t a, int64_t b) {
    return static_cast<int64_t>(std::clamp(static_cast<double>(a) * static_cast<double>(b), 0.0, 0x1p62));
  };
  return formula_of(saturating, results, terms);
}

/// How many runs the terms should be cut into to fill the device. Above 1 the fuser adds a second kernel that sums
/// them.
KILN_INLINE int64_t product_parts(const Product& product, const Target& target);

/// For a and b of a matmul, the strides into which it is worth copying that operand first; or none.
KILN_INLINE std::array<Sizes, 2> better_strides(const Product& product, const Target& target);

}  // namespace kiln::detail
