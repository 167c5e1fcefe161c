// A size, a stride or an offset. Mostly it is a plain number. In a plan for a family of sizes it may be a formula of
// the graph's numbers, and whatever the compiler then learns of it becomes a guard, which later graphs must pass:
//
//   n * 4 + 1          a formula, and no guard
//   n % 4 == 0         the guard that this comes out the same
//   int64_t{n}         the guard that n is the same: as text, or given to code that takes plain numbers
//
// So any code is right for a whole family, and care only makes the family larger. The functions at the end are for
// choices that no result depends on, and ask for less.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>

#include "linkage.hpp"
#include "shape.hpp"

namespace kiln::detail {

class Size;
struct Formula;

/// It gives some number for any operands, since it also meets those of graphs that fail a guard.
using SizeFunction = int64_t (*)(int64_t, int64_t);

template <class T>
concept Whole = std::integral<T> || std::same_as<T, Size>;
template <class A, class B>
concept WithSize = Whole<A> && Whole<B> && !(std::integral<A> && std::integral<B>);

class Size {
 public:
  /// Of a number above -2^62.
  constexpr Size(int64_t number = 0) : word_(number) {}
  explicit Size(Formula& formula)
      : word_(INT64_MIN + static_cast<int64_t>(reinterpret_cast<uintptr_t>(&formula) / 8)) {}

  bool varies() const { return word_ < INT64_MIN / 2; }
  Formula& formula() const {
    return *reinterpret_cast<Formula*>(static_cast<uintptr_t>(word_ - INT64_MIN) * 8);  // NOLINT(*-no-int-to-ptr)
  }

  /// Equal only for the same number, or the very same formula.
  int64_t word() const { return word_; }

  operator int64_t() const { return word_ >= INT64_MIN / 2 ? word_ : pinned(); }

// NOLINTBEGIN(bugprone-macro-parentheses): an operator cannot have them
#define KILN_SIZE_OPERATOR(Result, symbol, symbolic)                                                       \
  template <class A, class B>                                                                              \
    requires WithSize<A, B>                                                                                \
  friend Result operator symbol(A left, B right) {                                                         \
    const Size a = static_cast<Size>(left), b = static_cast<Size>(right);                                  \
    return a.word_ < INT64_MIN / 2 || b.word_ < INT64_MIN / 2 ? symbolic : Result{a.word_ symbol b.word_}; \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  KILN_SIZE_OPERATOR(Size, +, sum(a, b))
  KILN_SIZE_OPERATOR(Size, -, difference(a, b))
  KILN_SIZE_OPERATOR(Size, *, product(a, b))
  KILN_SIZE_OPERATOR(Size, /, quotient(a, b))
  KILN_SIZE_OPERATOR(Size, %, remainder(a, b))
  KILN_SIZE_OPERATOR(bool, ==, equal(a, b))
  KILN_SIZE_OPERATOR(bool, <, below(a, b))
  KILN_SIZE_OPERATOR(bool, >, below(b, a))
  KILN_SIZE_OPERATOR(bool, <=, !below(b, a))
  KILN_SIZE_OPERATOR(bool, >=, !below(a, b))
#undef KILN_SIZE_OPERATOR

  Size operator-() const { return 0 - *this; }
  Size& operator+=(Size other) { return *this = *this + other; }
  Size& operator-=(Size other) { return *this = *this - other; }
  Size& operator*=(Size other) { return *this = *this * other; }
  Size& operator/=(Size other) { return *this = *this / other; }

 private:
  KILN_INLINE int64_t pinned() const;
  KILN_INLINE static Size sum(Size a, Size b);
  KILN_INLINE static Size difference(Size a, Size b);
  KILN_INLINE static Size product(Size a, Size b);
  KILN_INLINE static Size quotient(Size a, Size b);
  KILN_INLINE static Size remainder(Size a, Size b);
  KILN_INLINE static bool equal(Size a, Size b);
  KILN_INLINE static bool below(Size a, Size b);

  int64_t word_;  // the lowest quarter of its range holds the addresses of formulas
};

/// For fmt, which from version 10 on no longer converts.
inline int64_t format_as(Size size) { return size; }

// ---- Further formulas. Unlike std::min and its kin, they compare nothing.

KILN_INLINE Size formula_of(SizeFunction function, Size a, Size b = 0);

KILN_INLINE Size lesser(Size a, Size b);
KILN_INLINE Size greater(Size a, Size b);
KILN_INLINE Size gcd_of(Size a, Size b);
inline Size magnitude(Size size) { return greater(size, -size); }
inline Size clamped(Size size, Size low, Size high) { return lesser(greater(size, low), high); }

/// The largest power of two up to `size`, and the smallest from there on. At least 1.
KILN_INLINE Size power_below(Size size);
KILN_INLINE Size power_above(Size size);

KILN_INLINE Size quotient_above(Size a, Size b);
template <class A, class B>
  requires WithSize<A, B>
Size ceil_div(A a, B b) {
  return quotient_above(static_cast<Size>(a), static_cast<Size>(b));
}

// ---- For choices that no result depends on.

/// What it is in the graph at hand, with no guard.
KILN_INLINE int64_t hint(Size size);

/// Marks a comparison that is made only for its guard.
inline void guard(bool /*outcome*/) {}

/// Whether they are equal in all graphs of the family that were met so far. Only a yes has a guard.
KILN_INLINE bool always_equal(Size a, Size b);

/// A word that sizes share if they are the same number, or formulas that are always_equal().
KILN_INLINE int64_t key_of(Size size);

/// Whether it has been three different numbers in the graphs of the family that were met so far.
KILN_INLINE bool is_restless(Size size);

/// As `size` >= `limit`, but the answer stands until `size` is four times past the limit.
KILN_INLINE bool roughly_reaches(Size size, int64_t limit);

/// A hint that stands until `bytes` has grown fourfold, and is worth thinking of.
KILN_INLINE int64_t rough_bytes(Size bytes);

/// A vector's width for a kernel to rely on, where `widest` is the power of two that the sizes allow. From `much` work
/// on it is that, and another is worth another plan. Below, it is one that all graphs so far allow.
KILN_INLINE int safe_width(Size widest, Size work, int64_t much);

/// A Shape of such sizes, or the strides along one.
class Sizes {
 public:
  Sizes() = default;
  Sizes(const Shape& shape) : rank_(shape.size()) { std::ranges::copy(shape, sizes_.begin()); }
  Sizes(std::initializer_list<Size> sizes) : rank_(static_cast<int>(sizes.size())) {
    std::ranges::copy(sizes, sizes_.begin());
  }
  operator Shape() const {
    Shape shape;
    for (const Size size : *this) shape.push_back(size);
    return shape;
  }

  int size() const { return rank_; }
  Size operator[](int axis) const { return begin()[axis < 0 ? axis + rank_ : axis]; }
  Size& operator[](int axis) { return begin()[axis < 0 ? axis + rank_ : axis]; }
  const Size* begin() const { return sizes_.data(); }
  const Size* end() const { return begin() + rank_; }
  Size* begin() { return sizes_.data(); }
  Size* end() { return begin() + rank_; }

  bool operator==(const Sizes&) const = default;

  Size elements() const {
    Size product = 1;
    for (const Size size : *this) product *= size;
    return product;
  }

 private:
  std::array<Size, max_rank> sizes_{};
  int rank_ = 0;
};

}  // namespace kiln::detail
