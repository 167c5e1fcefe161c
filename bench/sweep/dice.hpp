// Random choices that are the same on every platform: integers only, and none of the standard library's distributions.
// Compilers evaluate a call's arguments in different orders, so no call may have two that throw the dice.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <kiln/kiln.hpp>
#include <vector>

namespace bench::sweep {

class Dice {
 public:
  Dice(uint64_t seed, uint64_t stream);

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high);
  bool percent(int chance) { return between(0, 99) < chance; }
  int axis(int rank) { return static_cast<int>(between(0, rank - 1)); }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(1, static_cast<int64_t>(choices.size())) - 1];
  }

  /// A number up to `high`, in which each doubling from `low` on is as likely as the next.
  int64_t magnitude(int64_t low, int64_t high);

  /// A size from half of `limit` up to it: a power of two, a round number, one off a power of two, or `limit` itself.
  int64_t size_near(int64_t limit);
  int64_t size(int64_t low, int64_t high) { return size_near(magnitude(low, high)); }

  /// A shape with from half as many elements up to so many.
  kiln::Shape shape(int64_t elements, int rank);

  /// The numbers below `count`, in any order.
  std::vector<int> order(int count);

 private:
  uint64_t next();

  uint64_t state_;
};

}  // namespace bench::sweep
