#pragma once

#include <bit>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../reduce/reductions.hpp"
#include "../sort/sorting.hpp"
#include "sampling.hpp"

namespace kiln {

namespace detail::sampling {

/// The upper 64 bits of the 128-bit product, from products of halves.
inline Array high_product(const Array& bits, uint64_t factor) {
  constexpr uint64_t half = 0xffffffff;
  const Array high = bits >> 32, low = bits & half;
  const Array middle = high * (factor & half) + ((low * (factor & half)) >> 32);
  if (factor <= half) return middle >> 32;
  return high * (factor >> 32) + (middle >> 32) + (((middle & half) + low * (factor >> 32)) >> 32);
}

}  // namespace detail::sampling

namespace random {

// A random fraction times the span. It has 32 bits more than the span, so no value is favoured by more than 2^-32.
KILN_INLINE Array integers(const Shape& shape, Int low, Int high, DType dtype) {
  using detail::sampling::high_product;
  detail::check_shape("integers", shape);
  if (!is_integer(dtype)) throw TypeError(detail::formatted("integers: the dtype must be an integer, not {}.", dtype));
  if (detail::exactly("integers", low) >= detail::exactly("integers", high))
    throw Error(detail::formatted("integers: [{}, {}) is empty.", low.value, high.value));
  for (const int64_t end : {low.value, high.value - 1}) detail::bits_as("integers", detail::Constant(end), dtype);
  const auto first = static_cast<uint64_t>(low.value), span = static_cast<uint64_t>(high.value) - first;
  const Array bits = detail::random_bits(shape);
  Array steps = high_product(bits, span);
  if (span >> 32 != 0) steps = steps + (high_product(detail::random_bits(shape), span) > ~(bits * span));
  return astype(steps + first, dtype);
}

// Compared as 64-bit integers: a uniform f32 could not tell a probability of 10^-9 from one of 10^-8.
KILN_INLINE Array bernoulli(const Shape& shape, const Array& probability) {
  detail::check_shape("bernoulli", shape);
  Array threshold;
  if (const auto& weak = probability.detail_weak()) {
    const auto chance = std::bit_cast<double>(detail::convert_bits(weak->dtype, weak->bits, f64));
    if (!(chance >= 0 && chance <= 1)) throw Error(detail::formatted("bernoulli: {} is not a probability.", chance));
    threshold = static_cast<uint64_t>(chance * 0x1p63);
  } else {
    threshold = detail::broadcast("bernoulli", astype(detail::wide_float(probability) * 0x1p63, u64), shape);
  }
  return (detail::random_bits(shape) >> 1) < threshold;
}

// The largest logit after Gumbel noise. Large noise comes from fractions near 0, where floats are finest.
KILN_INLINE Array categorical(const Array& logits, int axis) {
  const Shape shape = logits.shape();
  if (shape[detail::resolve_axis("categorical", axis, shape)] == 0) {
    throw ShapeError(detail::formatted("categorical: axis {} of {} has no class to choose.", axis, shape));
  }
  const Array wide = detail::wide_float(logits);
  const Array fraction = minimum(astype(detail::random_bits(shape) | 1, f32) * 0x1p-64, 1 - 0x1p-24);
  return argmax(wide - max(wide, axis, keepdims) - log(-log1p(-fraction)), axis);
}

KILN_INLINE Array permutation(Int count) {
  detail::check_shape("permutation", {count});
  return argsort(detail::random_bits({count}));
}

}  // namespace random
}  // namespace kiln
