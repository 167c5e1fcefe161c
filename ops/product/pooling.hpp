// Pooling over the last two axes, as PyTorch defines it. Windows may overlap, and the padding is at most half of one.
#pragma once

#include <optional>

#include "convolution.hpp"

namespace kiln {

struct Pool2dOptions {
  std::optional<Size2> stride{};  // the window, unless given
  Size2 padding = 0;
  bool ceil_mode = false;  // keeps a last window that hangs over the end
};

/// NaN wins. Of equal maxima, the first gets the whole gradient.
KILN_INLINE Array max_pool2d(const Array& x, Size2 window, const Pool2dOptions& options = {});

/// The padding counts as zeros; what hangs over it does not count. Integers give f32.
KILN_INLINE Array avg_pool2d(const Array& x, Size2 window, const Pool2dOptions& options = {});

}  // namespace kiln
