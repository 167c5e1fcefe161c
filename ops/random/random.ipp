#pragma once

#include <bit>
#include <cfloat>
#include <cmath>
#include <mutex>

#include "../../compiler/base/convert.hpp"
#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "random.hpp"

namespace kiln {

namespace detail {

namespace drawing {

struct Stream {
  std::mutex mutex;
  random::State state{0, 0};
};

inline Stream& stream() {
  static Stream only;
  return only;
}

inline DrawScope*& innermost_scope() {
  thread_local DrawScope* scope = nullptr;
  return scope;
}

inline void check(std::string_view op, const Shape& shape, DType dtype, std::initializer_list<double> numbers) {
  check_shape(op, shape);
  if (!is_float(dtype)) throw TypeError(formatted("{}: the dtype must be a float, not {}.", op, dtype));
  for (const double number : numbers) bits_as(op, Constant(number), dtype);
}

/// In [0, 1), from the highest bits.
inline Array fraction(const Array& bits, DType dtype) {
  return dtype == f64 ? astype(bits >> 11, f64) * 0x1p-53 : astype(astype(bits >> 40, i32), f32) * 0x1p-24;
}

/// The value of `dtype` that is nearest to `bound` on one side of it; `bound` itself counts only as above.
inline double nearest(double bound, DType dtype, bool above) {
  const auto value_of = [&](uint64_t bits) { return std::bit_cast<double>(convert_bits(dtype, bits, f64)); };
  const uint64_t bits = bits_as("uniform", Constant(bound), dtype);
  const double value = value_of(bits);
  if (above ? value >= bound : value < bound) return value;
  if (value == 0) return above ? value_of(1) : -value_of(1);
  return value_of((value > 0) == above ? bits + 1 : bits - 1);
}

}  // namespace drawing

KILN_INLINE DrawScope::DrawScope(Array first)
    : first_(std::move(first)), outer_(std::exchange(drawing::innermost_scope(), this)) {}
KILN_INLINE DrawScope::~DrawScope() { drawing::innermost_scope() = outer_; }
KILN_INLINE Array DrawScope::reserve(uint64_t count) { return first_ + std::exchange(count_, count_ + count); }

KILN_INLINE Array reserve_draws(uint64_t count) {
  if (DrawScope* scope = drawing::innermost_scope()) return scope->reserve(count);
  std::unique_lock lock(drawing::stream().mutex);
  uint64_t& counter = drawing::stream().state.counter;
  const uint64_t first = std::exchange(counter, counter + count);
  lock.unlock();
  return scalar(first, u64, {});
}

KILN_INLINE Array random_bits(const Shape& shape) {
  return map(
      Op::philox, u64,
      std::array{scalar(random::state().seed, u64, shape), broadcast_to(reserve_draws(1), shape), iota(shape, u64)});
}

}  // namespace detail

namespace random {

KILN_INLINE void seed(uint64_t seed) { set_state({seed, 0}); }

KILN_INLINE State state() {
  const std::lock_guard lock(detail::drawing::stream().mutex);
  return detail::drawing::stream().state;
}

KILN_INLINE void set_state(State state) {
  const std::lock_guard lock(detail::drawing::stream().mutex);
  detail::drawing::stream().state = state;
}

KILN_INLINE Array uniform(const Shape& shape, double low, double high, DType dtype) {
  using namespace detail::drawing;
  check("uniform", shape, dtype, {low, high});
  if (!(low <= high && high - low <= (dtype == f64 ? DBL_MAX : FLT_MAX)))
    throw Error(detail::formatted("uniform: [{}, {}) is not a finite interval.", low, high));
  Array unit = fraction(detail::random_bits(shape), dtype);
  if (low == 0 && high == 1 && !detail::is_half(dtype)) return unit;
  const Array values = astype(unit * (high - low) + low, dtype);
  // Rounding may have reached a value outside.
  return low == high ? values : maximum(minimum(values, nearest(high, dtype, false)), nearest(low, dtype, true));
}

// Box and Muller's transform. Below f64 it is one operation, since a simulation draws at each step.
KILN_INLINE Array normal(const Shape& shape, double mean, double stddev, DType dtype) {
  using namespace detail::drawing;
  check("normal", shape, dtype, {mean, stddev});
  if (!(stddev >= 0)) throw Error(detail::formatted("normal: the standard deviation cannot be {}.", stddev));
  const Array bits = detail::random_bits(shape);
  if (dtype != f64) {
    const Array standard = detail::map(detail::Op::normal, f32, {&bits, 1});
    return astype(mean == 0 && stddev == 1 ? standard : standard * stddev + mean, dtype);
  }
  const Array radius = 1 - fraction(bits, f64), turn = fraction(detail::random_bits(shape), f64) * 2;
  return sqrt(-2 * log(radius)) * detail::apply(detail::Op::cospi, {&turn}) * stddev + mean;
}

}  // namespace random
}  // namespace kiln
