// What the composed functions use to keep a middle value from overflowing, vanishing, being rounded to 16 bits, or
// being 0 times infinity.
#pragma once

#include <cstdint>

#include "../core/array.hpp"

namespace kiln::detail {

/// f16 and bf16 as f32, for a chain of steps that should round only once; other dtypes as they are.
KILN_INLINE Array widened(const Array& x);

/// `term`, which is in proportion to `weight`: so it is 0, not NaN, where that is 0.
KILN_INLINE Array absorbed(const Array& weight, const Array& term);

/// weight * x, in which a weight of 0 wins over an infinity.
KILN_INLINE Array weighted(const Array& weight, const Array& x);

/// The whole part of log2 |x|, as a float; 0 where there is none. It has no gradient.
KILN_INLINE Array logb(const Array& x);

/// x * 2^power, for a whole `power` of any size.
KILN_INLINE Array ldexp(const Array& x, const Array& power);

/// A power of two that keeps the sum of `count` finite numbers finite, if each is multiplied by it.
KILN_INLINE double headroom(int64_t count);

/// total / count. Where the total has overflowed, `shrunk` stands in: the sum of the same terms, each times `shrink`.
/// Both sums come from one pass, and neither serves alone, since shrinking loses the least numbers.
KILN_INLINE Array averaged(const Array& total, const Array& shrunk, double shrink, const Array& count);

/// Floats as fraction * 2^exponent, which no product takes out of range.
struct Scaled {
  /// Of f32 or f64.
  KILN_INLINE static Scaled of(const Array& x);
  KILN_INLINE Array value() const;

  Array fraction;  // from 1 to 2 in size, unless it is 0 or not finite
  Array exponent;  // i64
};

KILN_INLINE Scaled operator*(const Scaled& a, const Scaled& b);
KILN_INLINE Scaled operator/(const Scaled& a, const Scaled& b);
KILN_INLINE Scaled operator+(const Scaled& a, const Scaled& b);
KILN_INLINE Scaled weighted(const Scaled& weight, const Scaled& x);

/// From [outer, length, inner], the products [outer, 1, inner].
KILN_INLINE Scaled product_along(const Array& x);

}  // namespace kiln::detail
