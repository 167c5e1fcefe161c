// Mixed precision: products in 16 bits, over weights that stay f32.
#pragma once

#include "../core/array.hpp"

namespace kiln {

/// While it lasts, this thread's matrix products and convolutions cast their operands to `dtype`, which is bf16 or f16,
/// and give that. Integers and f64 are left alone, and losses give f32. An inner `Autocast(f32)` turns it off.
class Autocast {
 public:
  KILN_INLINE explicit Autocast(DType dtype);
  KILN_INLINE ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  DType outer_;
};

namespace detail {

KILN_INLINE bool autocasting();

/// What a product gives here that would otherwise give `dtype`.
KILN_INLINE DType autocast_dtype(DType dtype);

/// An operand, as its product with `other` takes it here.
KILN_INLINE Array autocast(const Array& operand, const Array& other);

}  // namespace detail
}  // namespace kiln
