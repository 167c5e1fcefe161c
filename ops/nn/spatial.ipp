#pragma once

#include <array>

#include "../../compiler/base/format.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../product/autocast.hpp"
#include "spatial.hpp"

namespace kiln::detail::spatial {

inline void check_groups(std::string_view layer, int64_t inputs, int64_t outputs, int64_t groups) {
  if (groups < 1 || inputs % groups != 0 || outputs % groups != 0) {
    throw ShapeError(
        formatted("{}: cannot divide {} inputs and {} outputs into {} groups", layer, inputs, outputs, groups));
  }
}

/// Of a convolution with weights of this shape.
inline int64_t fan_in(const Shape& weights) { return sub_shape(weights, 1, weights.size()).elements(); }

inline Array initial_filters(const Shape& shape) { return initial_weights(shape, fan_in(shape)); }

/// The unrounded `sums` of a convolution of `x` by `weight`, with the bias, and rounded once.
inline Array biased(std::string_view layer, const Array& sums, const Array& x, const Array& weight, const Array& bias) {
  return astype(sums + along_channels(widened(bias), weight.ndim()),
                autocast_dtype(common_dtype(layer, std::array{&x, &weight, &bias})));
}

}  // namespace kiln::detail::spatial

namespace kiln::nn {

KILN_INLINE Conv2d::Conv2d(int64_t inputs, int64_t outputs, Size2 window, Conv2dOptions options)
    : geometry_{options.stride, options.padding, options.dilation, options.groups} {
  using namespace detail::spatial;
  check_groups("Conv2d", inputs, outputs, options.groups);
  weight = initial_filters({outputs, inputs / options.groups, window.height, window.width});
  if (options.bias) bias = detail::initial_weights({outputs}, fan_in(weight.shape()));
}

KILN_INLINE Array Conv2d::forward(const Array& x) {
  if (!bias) return conv2d(x, weight, geometry_);
  return detail::spatial::biased("Conv2d", detail::unrounded_conv2d(x, weight, geometry_), x, weight, *bias);
}

KILN_INLINE Conv1d::Conv1d(int64_t inputs, int64_t outputs, int64_t window, Conv1dOptions options)
    : geometry_{options.stride, options.padding, options.dilation, options.groups} {
  using namespace detail::spatial;
  check_groups("Conv1d", inputs, outputs, options.groups);
  weight = initial_filters({outputs, inputs / options.groups, window});
  if (options.bias) bias = detail::initial_weights({outputs}, fan_in(weight.shape()));
}

KILN_INLINE Array Conv1d::forward(const Array& x) {
  if (!bias) return conv1d(x, weight, geometry_);
  return detail::spatial::biased("Conv1d", detail::unrounded_conv1d(x, weight, geometry_), x, weight, *bias);
}

KILN_INLINE ConvTranspose2d::ConvTranspose2d(int64_t inputs, int64_t outputs, Size2 window,
                                             ConvTranspose2dOptions options)
    : geometry_{options.stride, options.padding, options.output_padding, options.dilation, options.groups} {
  using namespace detail::spatial;
  check_groups("ConvTranspose2d", inputs, outputs, options.groups);
  weight = initial_filters({inputs, outputs / options.groups, window.height, window.width});
  if (options.bias) bias = detail::initial_weights({outputs}, fan_in(weight.shape()));
}

KILN_INLINE Array ConvTranspose2d::forward(const Array& x) {
  if (!bias) return conv_transpose2d(x, weight, geometry_);
  const Array sums = detail::unrounded_conv_transpose2d(x, weight, geometry_);
  return detail::spatial::biased("ConvTranspose2d", sums, x, weight, *bias);
}

KILN_INLINE MaxPool2d::MaxPool2d(Size2 window, Pool2dOptions options)
    : Lambda([=](const Array& x) { return max_pool2d(x, window, options); }) {}

KILN_INLINE AvgPool2d::AvgPool2d(Size2 window, Pool2dOptions options)
    : Lambda([=](const Array& x) { return avg_pool2d(x, window, options); }) {}

}  // namespace kiln::nn
