// Images at another size, or at other points, as PyTorch defines them. They are [n, c, ...], with any number of further
// axes. f16 and bf16 are computed in f32, and a pixel with a weight of 0 may be infinite or NaN.
#pragma once

#include <cstdint>
#include <vector>

#include "../core/array.hpp"

namespace kiln {

/// The cubic is Keys's, with a = -0.75.
enum class Interpolation : uint8_t { nearest, linear, cubic };

struct InterpolateOptions {
  // Either of these, with one number for each axis after the first two, or one for all.
  Shape size{};
  std::vector<double> scale_factor{};

  Interpolation mode = Interpolation::nearest;
  bool align_corners = false;  // the centres of the outermost pixels meet, rather than their edges
};

/// `nearest` keeps the dtype; for the others integers give f32. Nothing is smoothed before it shrinks.
KILN_INLINE Array interpolate(const Array& x, const InterpolateOptions& options);

/// What lies beyond an image.
enum class GridPadding : uint8_t { zeros, border, reflection };

struct GridSampleOptions {
  Interpolation mode = Interpolation::linear;
  GridPadding padding_mode = GridPadding::zeros;
  bool align_corners = false;  // -1 and 1 are the centres of the outermost pixels, rather than their edges
};

/// `x` at the points of `grid` [n, ..., coordinates], as [n, c, ...]. The first coordinate is along the last axis of
/// `x`, and each goes from -1 to 1. A NaN among them gives NaN.
KILN_INLINE Array grid_sample(const Array& x, const Array& grid, const GridSampleOptions& options = {});

}  // namespace kiln
