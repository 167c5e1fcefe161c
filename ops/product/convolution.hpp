// Convolutions, as PyTorch defines them: the window is not flipped, and the padding is zeros.
// Each is one implicit matrix product, with no im2col buffer, and element-wise consumers cost no launch.
#pragma once

#include <concepts>
#include <cstdint>

#include "../core/array.hpp"

namespace kiln {

struct Size2 {
  constexpr Size2(int64_t both) : height(both), width(both) {}
  constexpr Size2(int64_t rows, int64_t columns) : height(rows), width(columns) {}
  template <std::floating_point T>
  Size2(T) = delete;  // it would be cut to an integer

  int64_t height, width;
};

struct Size3 {
  constexpr Size3(int64_t all) : depth(all), height(all), width(all) {}
  constexpr Size3(int64_t planes, int64_t rows, int64_t columns) : depth(planes), height(rows), width(columns) {}
  template <std::floating_point T>
  Size3(T) = delete;

  int64_t depth, height, width;
};

struct Conv2dOptions {
  Size2 stride = 1, padding = 0, dilation = 1;
  int64_t groups = 1;
};

/// Images [n, c, h, w], or one [c, h, w], by weights [o, c / groups, kh, kw].
KILN_INLINE Array conv2d(const Array& nchw, const Array& oihw, const Conv2dOptions& options = {});

struct Conv1dOptions {
  int64_t stride = 1, padding = 0, dilation = 1, groups = 1;
};

/// Signals [n, c, length], or one [c, length], by weights [o, c / groups, k].
KILN_INLINE Array conv1d(const Array& ncl, const Array& oil, const Conv1dOptions& options = {});

struct Conv3dOptions {
  Size3 stride = 1, padding = 0, dilation = 1;
  int64_t groups = 1;
};

/// Volumes [n, c, d, h, w], or one [c, d, h, w], by weights [o, c / groups, kd, kh, kw]. It is conv2d() of a copy of
/// the input, in which the kd planes of each window are further channels.
KILN_INLINE Array conv3d(const Array& ncdhw, const Array& oidhw, const Conv3dOptions& options = {});

struct ConvTranspose2dOptions {
  Size2 stride = 1, padding = 0;
  Size2 output_padding = 0;  // further rows and columns at the end, which a stride leaves open
  Size2 dilation = 1;
  int64_t groups = 1;
};

/// The adjoint of conv2d with the same options: images [n, c, h, w], or one, by weights [c, o / groups, kh, kw].
KILN_INLINE Array conv_transpose2d(const Array& nchw, const Array& iohw, const ConvTranspose2dOptions& options = {});

namespace detail {

/// The same, but f16 and bf16 give their sums as f32, for a caller that has more to add before it rounds.
KILN_INLINE Array unrounded_conv2d(const Array& nchw, const Array& oihw, const Conv2dOptions& options);
KILN_INLINE Array unrounded_conv1d(const Array& ncl, const Array& oil, const Conv1dOptions& options);
KILN_INLINE Array unrounded_conv_transpose2d(const Array& nchw, const Array& iohw,
                                             const ConvTranspose2dOptions& options);

}  // namespace detail
}  // namespace kiln
