// Sums that integer atomics can make, in any order.
//
// A float becomes a fixed-point number of a few words, each with room above its `width` bits for the carries of all
// the terms. So the words are added apart, and rounding comes at the end:
//
//                 the top exponent
//                 v
//   [ carries |   . . . 1 0 1 1 ] [ carries | 0 1 . . . . . . ]
#pragma once

#include <string_view>

#include "routine_source.hpp"

namespace kiln::detail::fixed_point {

inline constexpr std::string_view of_integers = R"(
typedef struct { ulong word[1]; } Sum;
bool is_idle(VALUE x) { return x == 0; }
Sum sum_of(VALUE x, uint top, int width) { return (Sum){{x}}; }
VALUE plus(VALUE x, Sum sum, uint top, int width) { return x + (VALUE)sum.word[0]; })";

// Under the top NOT_FINITE, the halves of word 0 count the terms of +inf and of -inf. NaN counts as both.
inline constexpr std::string_view of_floats = R"(
typedef struct { ulong word[WORDS]; } Sum;  // the lowest first

bool is_idle(VALUE x) { return BITS_OF(x) == BITS_OF((VALUE)-0.0f); }
uint exponent_of(VALUE x) { return max((uint)(BITS_OF(x) >> FRACTION) & EXPONENTS, 1U); }
uint top_for(VALUE x) { return exponent_of(x) < EXPONENTS ? exponent_of(x) : NOT_FINITE; }

Sum sum_of(VALUE x, uint top, int width) {
  const ulong one = 1UL << FRACTION, bits = BITS_OF(x);
  const ulong digits = (bits & (one - 1)) | (bits >> FRACTION & EXPONENTS ? one : 0);
  const int lowest = WORDS * width - FRACTION - 1 - (int)(top - exponent_of(x));
  Sum sum;
  EACH(w, WORDS) {
    const int shift = lowest - w * width;
    const ulong piece = WORDS == 1 ? digits << (width - FRACTION - 1) >> min(top - exponent_of(x), 63U)
        : (shift >= 0 ? digits << min(shift, 63) : digits >> min(-shift, 63)) & ((1UL << width) - 1);
    sum.word[w] = signbit(x) ? -piece : piece;
  }
  if (top == NOT_FINITE) sum = (Sum){{upsample((uint)!(x > -INFINITY), (uint)!(x < INFINITY))}};
  return sum;
}

VALUE plus(VALUE x, Sum sum, uint top, int width) {
  if (top == NOT_FINITE) return x + (((uint)sum.word[0] ? INFINITY : 0) - (sum.word[0] >> 32 ? INFINITY : 0));
  VALUE value = 0;
  long carry = 0;
  EACH(w, WORDS) {  // each keeps at most half a unit of the next, so that they do not cancel
    const long word = (long)sum.word[w] + carry;
    carry = w + 1 < WORDS ? (word + (1L << (width - 1))) >> width : 0;
    value = (VALUE)(word - carry * (1L << width)) + (w > 0 ? ldexp(value, -width) : 0);
  }
  return x + ldexp(value, (int)top - EXPONENTS / 2 + 1 - width);
})";

// Atomics of 64 bits are optional in OpenCL. The carries between two halves come to the same in any order.
inline constexpr std::string_view add_by_halves = R"(do { \
    const uint low = (uint)(x), old = low != 0 ? atomic_add(halves, low) : 0; \
    const uint high = (uint)((x) >> 32) + (old + low < old); \
    if (high != 0) atomic_add((halves) + 1, high); \
  } while (0))";

/// Declares the above for a source that has VALUE and EACH. An integer takes one word.
inline void declare_in(RoutineSource& source, DType dtype, int words) {
  source.define("WORDS", words).define("ADD_HALVES(halves, x)", add_by_halves);
  if (is_float(dtype)) {
    const bool wide = dtype == f64;
    source.define("BITS_OF(x)", wide ? "as_ulong(x)" : "as_uint(x)").define("FRACTION", wide ? 52 : 23);
    source.define("EXPONENTS", wide ? 2047 : 255).define("NOT_FINITE", 0xffff);
  }
  source.declare(is_float(dtype) ? of_floats : of_integers,
                 {"Sum", "is_idle", "exponent_of", "top_for", "sum_of", "plus"});
}

}  // namespace kiln::detail::fixed_point
