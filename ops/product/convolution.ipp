#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "autocast.hpp"
#include "convolution.hpp"
#include "matmul.hpp"

namespace kiln {
namespace detail::convolving {

inline constexpr int64_t max_step = 1 << 20;  // of a stride, a padding or a dilation

/// A call as the user wrote it, checked, and seen as one on a batch of images or volumes.
class Call {
 public:
  Call(std::string_view op, const Array& input, const Array& weights, int rank, const Conv2dOptions& options)
      : op_(op), given_input_(autocast(input, weights)), given_weights_(autocast(weights, input)), rank_(rank) {
    if (weights.ndim() != rank + 2) refuse("the weights need {} axes.", rank + 2);
    if (input.ndim() != rank + 2 && input.ndim() != rank + 1)
      refuse("the input needs {} axes, or {} with no batch.", rank + 2, rank + 1);
    if (options.groups < 1 || options.groups > INT32_MAX) refuse("there cannot be {} groups.", options.groups);
    spec.groups = static_cast<int32_t>(options.groups);
    spec.stride = steps("stride", options.stride, 1);
    spec.padding = steps("padding", options.padding, 0);
    spec.dilation = steps("dilation", options.dilation, 1);

    images = input.ndim() == rank + 2 ? input.shape() : spliced(input.shape(), 0, 0, {1});
    filters = weights.shape();
    if (rank == 1) {
      images = spliced(images, 2, 2, {1});
      filters = spliced(filters, 2, 2, {1});
    }
    if (std::count(filters.begin() + 2, filters.end(), 0) > 0) refuse("the window is empty.");
    if (filters[0] % spec.groups != 0)
      refuse("the weights' first size, {}, does not divide into {} groups.", filters[0], spec.groups);
  }

  ProductSpec spec;
  Shape images, filters;  // with four axes, or five for volumes

  Array given_images() const { return reshaped(given_input_, images); }
  Array given_filters() const { return reshaped(given_weights_, filters); }

  template <class... Values>
  [[noreturn]] void refuse(FormatPattern<Values...> reason, const Values&... values) const {
    throw ShapeError(formatted("{}: cannot apply the weights {} to {}: {}", op_, given_weights_.shape(),
                               given_input_.shape(), formatted(reason, values...)));
  }

  int32_t step(std::string_view name, int64_t size, int64_t least) const {
    if (size < least || size > max_step)
      refuse("the {} is {}, but must be from {} to {}.", name, size, least, max_step);
    return static_cast<int32_t>(size);
  }

  std::array<int32_t, 2> steps(std::string_view name, Size2 size, int64_t least) const {
    return {step(name, size.height, least), step(name, size.width, least)};
  }

  /// The pixels from the first of `count` to the last, `step` apart.
  int64_t span(int64_t count, int64_t step) const {
    if (count > max_elements / step) refuse("the result would be too large.");
    return (count - 1) * step + 1;
  }

  /// The axis of `side` is the last but one for 0, the last for 1, and that before them for -1.
  std::string_view extent(int side) const {
    return rank_ == 1 ? "long" : side < 0 ? "deep" : side == 0 ? "high" : "wide";
  }

  Call unrounded() && {
    spec.unrounded = is_half(promote(op_, given_input_.dtype(), given_weights_.dtype()));
    return *this;
  }

  /// How many places the window has along an axis.
  int64_t places(int side, int64_t stride, int64_t padding, int64_t dilation) const {
    const int64_t window = span(filters[side - 2], dilation), padded = images[side - 2] + 2 * padding;
    if (window > padded) {
      refuse("the window is {} {}{}, but the padded input only {}.", window, extent(side),
             dilation == 1 ? "" : " with its dilation", padded);
    }
    return (padded - window) / stride + 1;
  }

  /// Of a convolution, as [n, o, height, width].
  Shape planes() const {
    if (images[1] % spec.groups != 0 || images[1] / spec.groups != filters[1]) {
      refuse("the input has {} channels, but the weights take {}{}.", images[1], filters[1],
             spec.groups == 1 ? "" : formatted(" in each of {} groups", spec.groups));
    }
    Shape shape{images[0], filters[0]};
    for (const int side : {0, 1})
      shape.push_back(places(side, spec.stride[side], spec.padding[side], spec.dilation[side]));
    return shape;
  }

  /// Of operands with four axes, which have the elements of those given.
  Array multiplied(ProductSpec::Form form, const Array& input, const Array& weights, const Shape& shape) {
    const DType dtype = promote(op_, input.dtype(), weights.dtype());
    if (dtype == boolean) throw TypeError(formatted("{}: booleans have no sum. Cast them to a number first.", op_));
    check_shape(op_, shape);
    spec.form = form;
    const DType working = working_dtype(given_input_, given_weights_, dtype);
    spec.precision = dtype == f32 ? matmul_precision() : Precision::f32;
    const Array whole = product(spec, astype(input, working), astype(weights, working), shape);
    return spec.unrounded != 0 ? whole : astype(whole, dtype);
  }

  /// With as many axes as the input was given.
  Array as_given(const Array& batch) const {
    const Shape shape = rank_ == 1 ? spliced(batch.shape(), 2, 3, {}) : batch.shape();
    return reshaped(batch, given_input_.ndim() == rank_ + 2 ? shape : sub_shape(shape, 1, shape.size()));
  }

  Array result(ProductSpec::Form form, const Shape& shape) {
    return as_given(multiplied(form, given_images(), given_filters(), shape));
  }

 private:
  std::string_view op_;
  Array given_input_, given_weights_;
  int rank_;  // of a window
};

inline Array convolved(Call call) { return call.result(ProductSpec::Form::convolution, call.planes()); }

/// How a window of `taps` planes slides through a volume, to `count` places.
struct Depth {
  int64_t taps, stride, padding, dilation, count;
};

/// From volumes [n, c, d, h, w], the images [n * count, c * taps, h, w] of the planes that each window meets.
inline Array planes_as_channels(const Array& volumes, const Depth& depth) {
  const Shape& from = shape_of(volumes);
  const auto [taps, stride, padding, dilation, count] = depth;
  const Shape stacked{from[0], count, from[1], taps, from[3] * from[4]};
  check_shape("conv3d", stacked);
  const Shape images{from[0] * count, from[1] * taps, from[3], from[4]};
  const Strides in = dense_strides(from), out = dense_strides(stacked);
  Arrays pieces;
  std::vector<Layout> layouts;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t origin = tap * dilation - padding, first = ceil_div(std::max<int64_t>(-origin, 0), stride);
    const int64_t end = std::min(count, ceil_div(from[2] - origin, stride));
    if (first >= end) continue;
    const Shape piece{from[0], end - first, from[1], stacked[4]};
    pieces.push_back(view(volumes, piece, Strides{in[0], stride * in[2], in[1], 1}, (origin + first * stride) * in[2]));
    layouts.push_back(Layout::of(piece, {out[0], out[1], out[2], 1}, first * out[1] + tap * out[3]));
  }
  return place(images, padding == 0 ? Array() : scalar(0, volumes.dtype(), images, &volumes), pieces, layouts);
}

inline Array convolved_back(Call call, Size2 output_padding) {
  const ProductSpec& spec = call.spec;
  if (call.images[1] != call.filters[0]) {
    call.refuse("the input has {} channels, but the weights take {}.", call.images[1], call.filters[0]);
  }
  const std::array<int32_t, 2> added = call.steps("output padding", output_padding, 0);
  if (call.filters[1] > max_elements / spec.groups) call.refuse("the result would be too large.");
  Shape shape{call.images[0], call.filters[1] * spec.groups};
  for (const int side : {0, 1}) {
    if (added[side] >= std::max(spec.stride[side], spec.dilation[side])) {
      call.refuse("the output padding, {}, must be less than the stride or the dilation.", added[side]);
    }
    const int64_t size = call.span(call.images[2 + side], spec.stride[side]) - 1 +
                         call.span(call.filters[2 + side], spec.dilation[side]) + added[side] -
                         2 * int64_t{spec.padding[side]};
    if (size < 1) call.refuse("the result would be {} {}.", size, call.extent(side));
    shape.push_back(size);
  }
  return call.result(ProductSpec::Form::input_grad, shape);
}

inline Call call_of(const Array& ncl, const Array& oil, const Conv1dOptions& options) {
  return {"conv1d", ncl, oil, 1, {{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups}};
}

inline Call call_of(const Array& nchw, const Array& iohw, const ConvTranspose2dOptions& options) {
  return {"conv_transpose2d", nchw, iohw, 2, {options.stride, options.padding, options.dilation, options.groups}};
}

}  // namespace detail::convolving

KILN_INLINE Array conv2d(const Array& nchw, const Array& oihw, const Conv2dOptions& options) {
  return detail::convolving::convolved({"conv2d", nchw, oihw, 2, options});
}

KILN_INLINE Array conv1d(const Array& ncl, const Array& oil, const Conv1dOptions& options) {
  using namespace detail::convolving;
  return convolved(call_of(ncl, oil, options));
}

KILN_INLINE Array conv3d(const Array& ncdhw, const Array& oidhw, const Conv3dOptions& options) {
  using namespace detail;
  const auto& [stride, padding, dilation, groups] = options;
  const auto flat = [](Size3 size) { return Size2{size.height, size.width}; };
  convolving::Call call("conv3d", ncdhw, oidhw, 3, {flat(stride), flat(padding), flat(dilation), groups});
  const Shape planes = call.planes(), &filters = call.filters;
  const int64_t count = call.places(-1, call.step("stride", stride.depth, 1), call.step("padding", padding.depth, 0),
                                    call.step("dilation", dilation.depth, 1));
  const Shape by_depth = spliced(planes, 1, 1, {count});
  check_shape("conv3d", by_depth);
  const Array images = convolving::planes_as_channels(call.given_images(),
                                                      {filters[2], stride.depth, padding.depth, dilation.depth, count});
  const Array weights = reshaped(call.given_filters(), spliced(filters, 1, 3, {filters[1] * filters[2]}));
  const Array sums =
      call.multiplied(ProductSpec::Form::convolution, images, weights, spliced(planes, 0, 1, {planes[0] * count}));
  return call.as_given(swapaxes(reshaped(sums, by_depth), 1, 2));
}

KILN_INLINE Array conv_transpose2d(const Array& nchw, const Array& iohw, const ConvTranspose2dOptions& options) {
  using namespace detail::convolving;
  return convolved_back(call_of(nchw, iohw, options), options.output_padding);
}

KILN_INLINE Array detail::unrounded_conv2d(const Array& nchw, const Array& oihw, const Conv2dOptions& options) {
  return convolving::convolved(convolving::Call("conv2d", nchw, oihw, 2, options).unrounded());
}

KILN_INLINE Array detail::unrounded_conv1d(const Array& ncl, const Array& oil, const Conv1dOptions& options) {
  return convolving::convolved(convolving::call_of(ncl, oil, options).unrounded());
}

KILN_INLINE Array detail::unrounded_conv_transpose2d(const Array& nchw, const Array& iohw,
                                                     const ConvTranspose2dOptions& options) {
  return convolving::convolved_back(convolving::call_of(nchw, iohw, options).unrounded(), options.output_padding);
}

}  // namespace kiln
