#pragma once

#include <array>

#include "../../compiler/base/format.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../product/autocast.hpp"
#include "spatial.hpp"

namespace kiln::nn {

KILN_INLINE Conv2d::Conv2d(int64_t inputs, int64_t outputs, Size2 window, Conv2dOptions options)
    : geometry_{options.stride, options.padding, options.dilation, options.groups} {
  const int64_t groups = options.groups;
  if (groups < 1 || inputs % groups != 0 || outputs % groups != 0) {
    throw ShapeError(
        fmt::format("Conv2d: cannot divide {} inputs and {} outputs into {} groups", inputs, outputs, groups));
  }
  const int64_t fan_in = Shape{inputs / groups, window.height, window.width}.elements();
  weight = detail::initial_weights({outputs, inputs / groups, window.height, window.width}, fan_in);
  if (options.bias) bias = detail::initial_weights({outputs}, fan_in);
}

KILN_INLINE Array Conv2d::forward(const Array& x) {
  if (!bias) return conv2d(x, weight, geometry_);
  const Array y = detail::unrounded_conv2d(x, weight, geometry_) + detail::along_channels(detail::widened(*bias), 4);
  return astype(
      y, detail::autocast_dtype(detail::common_dtype("Conv2d", std::array<const Array*, 3>{&x, &weight, &*bias})));
}

KILN_INLINE MaxPool2d::MaxPool2d(Size2 window, Pool2dOptions options)
    : Lambda([=](const Array& x) { return max_pool2d(x, window, options); }) {}

KILN_INLINE AvgPool2d::AvgPool2d(Size2 window, Pool2dOptions options)
    : Lambda([=](const Array& x) { return avg_pool2d(x, window, options); }) {}

}  // namespace kiln::nn
