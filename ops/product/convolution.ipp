#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "../../compiler/base/format.hpp"
#include "../core/primitives.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/numbers.hpp"
#include "convolution.hpp"
#include "matmul.hpp"

namespace kiln {
namespace detail::convolving {

inline constexpr int64_t max_step = 1 << 20;  // of a stride, a padding or a dilation

/// A call as the user wrote it, checked, and seen as one on a batch of two-dimensional images.
class Call {
 public:
  Call(std::string_view op, const Array& input, const Array& weights, int rank, const Conv2dOptions& options)
      : op_(op), given_input_(input), given_weights_(weights), rank_(rank) {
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
    if (filters[2] == 0 || filters[3] == 0) refuse("the window is empty.");
    if (filters[0] % spec.groups != 0)
      refuse("the weights' first size, {}, does not divide into {} groups.", filters[0], spec.groups);
  }

  ProductSpec spec;
  Shape images, filters;  // with four axes

  template <class... Values>
  [[noreturn]] void refuse(fmt::format_string<Values...> reason, Values&&... values) const {
    throw ShapeError(fmt::format("{}: cannot apply the weights {} to {}: {}", op_, given_weights_.shape(),
                                 given_input_.shape(), fmt::format(reason, std::forward<Values>(values)...)));
  }

  std::array<int32_t, 2> steps(std::string_view name, Size2 size, int64_t least) const {
    for (const int64_t step : {size.height, size.width}) {
      if (step < least || step > max_step)
        refuse("the {} is {}, but must be from {} to {}.", name, step, least, max_step);
    }
    return {static_cast<int32_t>(size.height), static_cast<int32_t>(size.width)};
  }

  /// The pixels from the first of `count` to the last, `step` apart.
  int64_t span(int64_t count, int64_t step) const {
    if (count > max_elements / step) refuse("the result would be too large.");
    return (count - 1) * step + 1;
  }

  std::string_view extent(int side) const { return rank_ == 1 ? "long" : side == 0 ? "high" : "wide"; }

  Call unrounded() && {
    spec.unrounded = is_half(promote(op_, given_input_.dtype(), given_weights_.dtype()));
    return *this;
  }

  Array result(ProductSpec::Form form, Shape shape) {
    const DType dtype = promote(op_, given_input_.dtype(), given_weights_.dtype());
    if (dtype == boolean) throw TypeError(fmt::format("{}: booleans have no sum. Cast them to a number first.", op_));
    check_shape(op_, shape);
    spec.form = form;
    const DType working = working_dtype(given_input_, given_weights_, dtype);
    spec.precision = dtype == f32 ? matmul_precision() : Precision::f32;
    const Array whole = product(spec, reshaped(astype(given_input_, working), images),
                                reshaped(astype(given_weights_, working), filters), shape);
    if (rank_ == 1) shape = spliced(shape, 2, 3, {});
    return reshaped(spec.unrounded != 0 ? whole : astype(whole, dtype),
                    given_input_.ndim() == rank_ + 2 ? shape : sub_shape(shape, 1, shape.size()));
  }

 private:
  std::string_view op_;
  const Array &given_input_, &given_weights_;
  int rank_;  // of a window
};

inline Array convolved(Call call) {
  const ProductSpec& spec = call.spec;
  if (call.images[1] % spec.groups != 0 || call.images[1] / spec.groups != call.filters[1]) {
    call.refuse("the input has {} channels, but the weights take {}{}.", call.images[1], call.filters[1],
                spec.groups == 1 ? "" : fmt::format(" in each of {} groups", spec.groups));
  }
  Shape shape{call.images[0], call.filters[0]};
  for (const int side : {0, 1}) {
    const int64_t window = call.span(call.filters[2 + side], spec.dilation[side]);
    const int64_t padded = call.images[2 + side] + 2 * int64_t{spec.padding[side]};
    if (window > padded) {
      call.refuse("the window is {} {}{}, but the padded input only {}.", window, call.extent(side),
                  spec.dilation[side] == 1 ? "" : " with its dilation", padded);
    }
    shape.push_back((padded - window) / spec.stride[side] + 1);
  }
  return call.result(ProductSpec::Form::convolution, shape);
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
