// Random numbers that fuse: each is a function of the seed, the number of the draw, and its own position (Philox).
// There is one stream a process, and an array's values are fixed when it is made.
#pragma once

#include "../core/array.hpp"

namespace kiln {

namespace random {

struct State {
  uint64_t seed, counter;  // the counter counts the arrays drawn
  bool operator==(const State&) const = default;
};

KILN_INLINE void seed(uint64_t seed);
KILN_INLINE State state();
KILN_INLINE void set_state(State state);

/// In [low, high).
KILN_INLINE Array uniform(const Shape& shape, double low = 0, double high = 1, DType dtype = f32);
KILN_INLINE Array normal(const Shape& shape, double mean = 0, double stddev = 1, DType dtype = f32);

}  // namespace random

namespace detail {

/// One draw of u64s.
KILN_INLINE Array random_bits(const Shape& shape);

/// Sets aside `count` draws, and gives the number of the first as a u64 with no axes.
KILN_INLINE Array reserve_draws(uint64_t count);

/// While it lasts, this thread's draws are numbered from `first`: a scan's body is drawn anew at each step.
class DrawScope {
 public:
  KILN_INLINE explicit DrawScope(Array first);
  KILN_INLINE ~DrawScope();
  DrawScope(const DrawScope&) = delete;
  DrawScope& operator=(const DrawScope&) = delete;

  uint64_t count() const { return count_; }
  KILN_INLINE Array reserve(uint64_t count);

 private:
  Array first_;
  uint64_t count_ = 0;
  DrawScope* outer_;
};

}  // namespace detail
}  // namespace kiln
