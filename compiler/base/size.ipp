#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "size.hpp"
#include "size_tape.hpp"

namespace kiln::detail {

/// SizeFunctions. They wrap, and what has no quotient has 0.
namespace size_functions {

inline uint64_t bits(int64_t a) { return static_cast<uint64_t>(a); }
inline int64_t add(int64_t a, int64_t b) { return static_cast<int64_t>(bits(a) + bits(b)); }
inline int64_t subtract(int64_t a, int64_t b) { return static_cast<int64_t>(bits(a) - bits(b)); }
inline int64_t multiply(int64_t a, int64_t b) { return static_cast<int64_t>(bits(a) * bits(b)); }
inline int64_t divide(int64_t a, int64_t b) { return b == 0 || a == INT64_MIN ? 0 : a / b; }
inline int64_t modulo(int64_t a, int64_t b) { return subtract(a, multiply(divide(a, b), b)); }
inline int64_t divide_up(int64_t a, int64_t b) { return divide(add(a, subtract(b, 1)), b); }
inline int64_t is_equal(int64_t a, int64_t b) { return a == b ? 1 : 0; }
inline int64_t is_below(int64_t a, int64_t b) { return a < b ? 1 : 0; }
inline int64_t least(int64_t a, int64_t b) { return std::min(a, b); }
inline int64_t most(int64_t a, int64_t b) { return std::max(a, b); }
inline int64_t divisor(int64_t a, int64_t b) { return std::min(a, b) == INT64_MIN ? 1 : std::gcd(a, b); }
inline int64_t power(int64_t a, int64_t /*unused*/) { return static_cast<int64_t>(std::bit_floor(bits(most(a, 1)))); }

inline bool is(Size size, int64_t number) { return size.word() == number; }

inline bool always_zero(Size size) {
  if (!size.varies()) return is(size, 0);
  return std::ranges::all_of(size.formula().samples, [](int64_t sample) { return sample == 0; });
}

}  // namespace size_functions

KILN_INLINE Size formula_of(SizeFunction function, Size a, Size b) {
  if (!a.varies() && !b.varies()) return function(a.word(), b.word());
  return (a.varies() ? a : b).formula().tape->formula(function, a, b);
}

KILN_INLINE int64_t Size::pinned() const {
  formula().tape->guard(formula());
  return hint(*this);
}

KILN_INLINE Size Size::sum(Size a, Size b) {
  using namespace size_functions;
  return is(a, 0) ? b : is(b, 0) ? a : formula_of(add, a, b);
}

KILN_INLINE Size Size::difference(Size a, Size b) {
  using namespace size_functions;
  return is(b, 0) ? a : is(a, b.word_) ? Size() : formula_of(subtract, a, b);
}

KILN_INLINE Size Size::product(Size a, Size b) {
  using namespace size_functions;
  return is(a, 1) || is(b, 0) ? b : is(b, 1) || is(a, 0) ? a : formula_of(multiply, a, b);
}

// Layouts divide a size by its factors all the time. What is left is often a constant, which a guard makes known.
KILN_INLINE Size Size::quotient(Size a, Size b) {
  using namespace size_functions;
  if (is(a, 0) || is(b, 1)) return a;
  const Size exact = divide(hint(a), hint(b));
  return b.varies() && always_equal(a, exact * b) && b != 0 ? exact : formula_of(divide, a, b);
}

KILN_INLINE Size Size::remainder(Size a, Size b) {
  using namespace size_functions;
  return is(a, 0) || is(b, 1) || is(a, b.word_) ? Size() : formula_of(modulo, a, b);
}

KILN_INLINE bool Size::equal(Size a, Size b) {
  return a.word_ == b.word_ || formula_of(size_functions::is_equal, a, b).pinned() != 0;
}

KILN_INLINE bool Size::below(Size a, Size b) {
  return a.word_ != b.word_ && formula_of(size_functions::is_below, a, b).pinned() != 0;
}

KILN_INLINE Size lesser(Size a, Size b) { return a.word() == b.word() ? a : formula_of(size_functions::least, a, b); }
KILN_INLINE Size greater(Size a, Size b) { return a.word() == b.word() ? a : formula_of(size_functions::most, a, b); }
KILN_INLINE Size quotient_above(Size a, Size b) { return formula_of(size_functions::divide_up, a, b); }
KILN_INLINE Size power_below(Size size) { return formula_of(size_functions::power, size); }
KILN_INLINE Size power_above(Size size) { return power_below(2 * size - 1); }

KILN_INLINE Size gcd_of(Size a, Size b) {
  using namespace size_functions;
  return is(a, 1) || is(b, 1) ? Size(1) : formula_of(divisor, a, b);
}

KILN_INLINE int64_t hint(Size size) { return size.varies() ? size.formula().samples[0] : size.word(); }

KILN_INLINE bool always_equal(Size a, Size b) { return size_functions::always_zero(a - b) && a == b; }

KILN_INLINE int64_t key_of(Size size) {
  if (!size.varies()) return size.word();
  const Size first = size.formula().tape->first_like(size.formula());
  guard(first == size);
  return first.word();
}

KILN_INLINE bool is_restless(Size size) {
  if (!size.varies()) return false;
  const Samples& samples = size.formula().samples;
  const auto [least, most] = std::ranges::minmax(samples);
  return std::ranges::any_of(samples, [low = least, high = most](int64_t one) { return low < one && one < high; });
}

KILN_INLINE bool roughly_reaches(Size size, int64_t limit) {
  return hint(size) >= limit ? size >= limit / 4 : size / 4 >= limit;
}

KILN_INLINE int64_t rough_bytes(Size bytes) {
  constexpr int64_t little = 1 << 20;
  guard(bytes / 4 <= std::max(hint(bytes), little));
  return hint(bytes);
}

KILN_INLINE int safe_width(Size widest, Size work, int64_t much) {
  if (!widest.varies()) return static_cast<int>(widest.word());
  const int64_t width =
      hint(work) >= much ? hint(widest) : std::max<int64_t>(std::ranges::min(widest.formula().samples), 1);
  guard(widest >= width);
  guard(lesser(widest - width, work / (4 * much)) == 0);  // no more is to be had, or the work is still little
  return static_cast<int>(width);
}

}  // namespace kiln::detail
