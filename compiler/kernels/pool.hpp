// A GPU's kernels for pools with small windows, and for their gradients. They check borders, where a reduction over a
// view would need a padded copy.
#pragma once

#include <cstdint>
#include <memory>

#include "../base/linkage.hpp"
#include "../graph/routine.hpp"

namespace kiln::detail {

struct PoolAxis {
  int64_t window, stride, padding, dilation;

  int64_t span() const { return (window - 1) * dilation + 1; }
};

/// All arrays are [planes, height, width]. A *winner* is a u8: the row-major place of a window's first maximum or NaN
/// within it, or a greater number if it has only padding.
enum class PoolStep : uint8_t {
  maxima,         // of floats; a second result takes the winners
  means,          // of floats, in any dtype of floats
  max_gradient,   // from that of the maxima, and the winners
  mean_gradient,  // from that of the means, in any dtype of floats
};

/// Whether the kernels, whose loops are unrolled, suit such windows.
inline bool has_pool_kernels(const PoolAxis& y, const PoolAxis& x) {
  const auto small = [](const PoolAxis& axis) { return axis.span() <= 16 && axis.stride <= 4; };
  return small(y) && small(x) && y.window * x.window <= 81;
}

KILN_INLINE std::shared_ptr<const Routine> pool_routine(PoolStep step, const PoolAxis& y, const PoolAxis& x);

}  // namespace kiln::detail
