// Pooling over the last one, two or three axes, as PyTorch defines it. Windows may overlap, and the padding is at most
// half of one.
#pragma once

#include <cstdint>
#include <optional>

#include "convolution.hpp"

namespace kiln {

struct Pool1dOptions {
  std::optional<int64_t> stride{};  // the window, unless given
  int64_t padding = 0;
  bool ceil_mode = false;  // keeps a last window that hangs over the end
  int64_t dilation = 1;    // from one element of a window to the next
};

struct Pool2dOptions {
  std::optional<Size2> stride{};
  Size2 padding = 0;
  bool ceil_mode = false;
  Size2 dilation = 1;
};

struct Pool3dOptions {
  std::optional<Size3> stride{};
  Size3 padding = 0;
  bool ceil_mode = false;
  Size3 dilation = 1;
};

// NaN wins. Of equal maxima, the first gets the whole gradient.
KILN_INLINE Array max_pool1d(const Array& x, Int window, const Pool1dOptions& options = {});
KILN_INLINE Array max_pool2d(const Array& x, Size2 window, const Pool2dOptions& options = {});
KILN_INLINE Array max_pool3d(const Array& x, Size3 window, const Pool3dOptions& options = {});

// The padding counts as zeros; what hangs over it does not count. Integers give f32.
KILN_INLINE Array avg_pool1d(const Array& x, Int window, const Pool1dOptions& options = {});
KILN_INLINE Array avg_pool2d(const Array& x, Size2 window, const Pool2dOptions& options = {});
KILN_INLINE Array avg_pool3d(const Array& x, Size3 window, const Pool3dOptions& options = {});

}  // namespace kiln
