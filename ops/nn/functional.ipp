#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "../../compiler/base/format.hpp"
#include "../core/composed.hpp"
#include "../core/primitives.hpp"
#include "../core/rule.hpp"
#include "../core/views.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../elementwise/special.hpp"
#include "../grad/grad.hpp"
#include "../indexing/indexing.hpp"
#include "../product/autocast.hpp"
#include "../product/matmul.hpp"
#include "../random/random.hpp"
#include "../reduce/reductions.hpp"
#include "../reduce/statistics.hpp"
#include "../scan/recompute.hpp"
#include "functional.hpp"

namespace kiln::detail {

KILN_INLINE void check_float(std::string_view op, const Array& x) {
  if (!is_float(x.dtype())) throw TypeError(formatted("{}: the input must be floating-point, not {}", op, x.dtype()));
}

KILN_INLINE void check_probability(std::string_view op, double p) {
  if (!(p >= 0 && p <= 1)) throw Error(formatted("{}: a probability lies between 0 and 1, and {} does not", op, p));
}

KILN_INLINE Array along_channels(const Array& per_channel, int rank) {
  Shape shape = per_channel.shape();
  while (shape.size() < rank - 1) shape.push_back(1);
  return reshape(per_channel, shape);
}

namespace functional {

inline void check_part(std::string_view op, std::string_view name, const std::optional<Array>& part,
                       const Shape& shape) {
  if (part && part->shape() != shape) {
    throw ShapeError(formatted("{}: the {} has the shape {}, but must have {}", op, name, part->shape(), shape));
  }
}

inline void check_linear(const Array& x, const Array& weight, const std::optional<Array>& bias) {
  if (weight.ndim() != 2 || x.ndim() == 0 || x.shape()[-1] != weight.shape()[1]) {
    throw ShapeError(
        formatted("linear: the input {} does not fit the weight {}: they must be [..., inputs] and "
                  "[outputs, inputs]",
                  x.shape(), weight.shape()));
  }
  check_part("linear", "bias", bias, {weight.shape()[0]});
}

/// The last axes of `x`, which must be floats and end in `normalized`.
inline std::vector<int> normalized_axes(std::string_view op, const Array& x, const Shape& normalized) {
  const Shape shape = x.shape();
  const int leading = shape.size() - normalized.size();
  if (leading < 0 || !std::equal(normalized.begin(), normalized.end(), shape.begin() + leading)) {
    throw ShapeError(formatted("{}: the input {} does not end in {}", op, shape, normalized));
  }
  check_float(op, x);
  std::vector<int> axes(static_cast<size_t>(normalized.size()));
  std::iota(axes.begin(), axes.end(), leading);
  return axes;
}

template <class Combine>
Array fold(std::string_view op, const Arrays& inputs, Combine combine) {
  if (inputs.empty()) throw ShapeError(formatted("{}: needs at least one input", op));
  std::vector<const Array*> all;
  for (const Array& input : inputs) all.push_back(&input);
  const DType dtype = common_dtype(op, all);
  if (!is_half(dtype)) return std::accumulate(inputs.begin() + 1, inputs.end(), inputs.front(), combine);
  return astype(std::accumulate(inputs.begin() + 1, inputs.end(), astype(inputs.front(), f32), combine), dtype);
}

/// Deviations from the mean, and their `value` when divided by the root of their variance plus `eps`.
struct Standardised : Deviations {
  Standardised(std::string_view op, const Array& x, const Axes& axes, double eps)
      : Deviations(op, x, axes, std::sqrt(std::max(eps, 0.0))) {
    Array floor = eps * scale * scale;
    // Scaling must not leave equal numbers nothing to be divided by.
    if (eps > 0)
      floor = maximum(floor, x.dtype() == f64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min());
    const Array inverse = rsqrt(squares / count + floor);
    // Written out, the gradient takes one pass for its sums and not two.
    value = with_derivative(each * inverse, {x, inverse * scale}, [axes, count = count](const Backward& back) {
      const Array &g = back.cotangent(), &y = back.output();
      return Arrays{(g - sum(g, axes, keepdims) / count - y * (sum(g * y, axes, keepdims) / count)) * back.inputs[1]};
    });
  }

  Array value;
};

/// gelu(x) is x times a step from 0 to 1. Neither step is written as 1 plus a function that tends to -1, which would
/// lose the left tail. Beyond 40 both are flat.
struct Gelu {
  Gelu(const Array& x, nn::Approximate approximate) : by_tanh(approximate == nn::Approximate::tanh) {
    const Array wide = wide_float(x);
    raised = where(wide < -40, -40, wide);
    near = where(raised > 40, 40, raised);
    const Array scaled = near * (-1 / std::numbers::sqrt2);
    step = by_tanh ? sigmoid(steepness * (near + cubic * near * near * near)) : 0.5 * erfc(scaled);
  }

  Array value() const { return raised * step; }
  Array slope() const {
    const Array squared = near * near;
    return step + near * (by_tanh ? step * (1 - step) * (steepness + 3 * cubic * steepness * squared)
                                  : exp(-0.5 * squared) * (steepness / 4));
  }

  static constexpr double steepness = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, cubic = 0.044715;
  bool by_tanh;
  Array raised, near, step;
};

}  // namespace functional

KILN_INLINE Array unrounded_linear(const Array& x, const Array& weight, const std::optional<Array>& bias) {
  functional::check_linear(x, weight, bias);
  const Array product = matrix_product(x, transpose(weight), true);
  return bias ? product + widened(*bias) : product;
}

}  // namespace kiln::detail

namespace kiln::nn {

KILN_INLINE Array linear(const Array& x, const Array& weight, const std::optional<Array>& bias) {
  detail::Composed call("linear", x, weight, bias, detail::autocast_dtype(f32));
  if (call.is_known()) return call.again();
  if (!bias) {
    detail::functional::check_linear(x, weight, bias);
    return call.gives(matmul(x, transpose(weight)));
  }
  const Array y = detail::unrounded_linear(x, weight, bias);
  return call.gives(astype(y, detail::autocast_dtype(detail::common_dtype("linear", std::array{&x, &weight, &*bias}))));
}

KILN_INLINE Array embedding(const Array& indices, const Array& weight, std::optional<int64_t> padding_index) {
  if (weight.ndim() != 2) {
    throw ShapeError(detail::formatted("embedding: the weight must be [rows, features], not {}", weight.shape()));
  }
  if (!padding_index) return detail::take_for("embedding", weight, indices, 0);
  const int64_t rows = weight.shape()[0], padding = *padding_index < 0 ? *padding_index + rows : *padding_index;
  if (padding < 0 || padding >= rows) {
    throw ShapeError(
        detail::formatted("embedding: the padding index {} is out of range for {} rows", *padding_index, rows));
  }
  const Array vectors = detail::take_for("embedding", weight, indices, 0);
  const Array is_padding = indices == padding || indices == padding - rows;
  return where(is_padding(ellipsis, newaxis), stop_gradient(vectors), vectors);
}

KILN_INLINE Array dropout(const Array& x, double p, bool training) {
  detail::check_probability("dropout", p);
  if (!training || p == 0) return x;
  detail::check_float("dropout", x);
  const double scale = p < 1 ? 1 / (1 - p) : 0;
  return where(random::uniform(x.shape()) < p, 0, detail::rounded_like(detail::widened(x) * scale, x));
}

KILN_INLINE Array layer_norm(const Array& x, const Shape& normalized, const NormOptions& options) {
  using namespace detail::functional;
  detail::Composed call("layer_norm", x, normalized, options.weight, options.bias, options.eps);
  if (call.is_known()) return call.again();
  const std::vector<int> axes = normalized_axes("layer_norm", x, normalized);
  check_part("layer_norm", "weight", options.weight, normalized);
  check_part("layer_norm", "bias", options.bias, normalized);

  Array y = Standardised("layer_norm", detail::widened(x), axes, options.eps).value;
  if (options.weight) y = y * *options.weight;
  if (options.bias) y = y + *options.bias;
  return call.gives(astype(y, x.dtype()));
}

KILN_INLINE Array rms_norm(const Array& x, const Shape& normalized, const std::optional<Array>& weight,
                           std::optional<double> eps) {
  using namespace detail::functional;
  detail::Composed call("rms_norm", x, normalized, weight, eps);
  if (call.is_known()) return call.again();
  const std::vector<int> axes = normalized_axes("rms_norm", x, normalized);
  check_part("rms_norm", "weight", weight, normalized);
  if (eps && !(*eps >= 0)) throw Error(detail::formatted("rms_norm: eps must be 0 or more, not {}", *eps));
  const double floor = std::sqrt(eps.value_or(x.dtype() == f64 ? 0x1p-52 : 0x1p-23));
  const auto count = static_cast<double>(std::max<int64_t>(normalized.elements(), 1));

  // By norm() and hypot(), no square leaves the range.
  const Array wide = detail::widened(x), inverse = 1 / hypot(norm(wide, axes, keepdims) / std::sqrt(count), floor);
  const Array y = detail::with_derivative(wide * inverse, {wide, inverse}, [axes, count](const detail::Backward& back) {
    const Array &g = back.cotangent(), &unit = back.output();
    return Arrays{(g - unit * (sum(g * unit, axes, keepdims) / count)) * back.inputs[1]};
  });
  return call.gives(astype(weight ? y * *weight : y, x.dtype()));
}

KILN_INLINE Array group_norm(const Array& x, int64_t groups, const NormOptions& options) {
  using namespace detail::functional;
  detail::Composed call("group_norm", x, groups, options.weight, options.bias, options.eps);
  if (call.is_known()) return call.again();
  const Shape shape = x.shape();
  if (shape.size() < 2 || groups < 1 || shape[1] % groups != 0) {
    throw ShapeError(
        detail::formatted("group_norm: axis 1 of the input {} does not divide into {} groups", shape, groups));
  }
  detail::check_float("group_norm", x);
  check_part("group_norm", "weight", options.weight, {shape[1]});
  check_part("group_norm", "bias", options.bias, {shape[1]});

  const Shape rows{shape[0], groups, detail::sub_shape(shape, 1, shape.size()).elements() / groups};
  Array y = reshape(Standardised("group_norm", reshape(detail::widened(x), rows), -1, options.eps).value, shape);
  if (options.weight) y = y * detail::along_channels(*options.weight, shape.size());
  if (options.bias) y = y + detail::along_channels(*options.bias, shape.size());
  return call.gives(astype(y, x.dtype()));
}

KILN_INLINE Array batch_norm(const Array& x, RunningStats& running, bool training, const NormOptions& options,
                             double momentum) {
  using namespace detail::functional;
  const Shape channels = running.mean.shape();
  if (x.ndim() < 2 || channels != Shape{x.shape()[1]}) {
    throw ShapeError(
        detail::formatted("batch_norm: axis 1 of the input {} must hold the {} channels", x.shape(), channels));
  }
  detail::check_float("batch_norm", x);
  check_part("batch_norm", "running variance", running.var, channels);
  check_part("batch_norm", "weight", options.weight, channels);
  check_part("batch_norm", "bias", options.bias, channels);
  const auto spread = [&](const Array& per_channel) { return detail::along_channels(per_channel, x.ndim()); };

  const Array wide = detail::widened(x);
  Array y;
  if (training) {
    std::vector<int> others{0};
    for (int axis = 2; axis < x.ndim(); ++axis) others.push_back(axis);
    const double count = static_cast<double>(x.size()) / static_cast<double>(std::max<int64_t>(channels[0], 1));
    if (count < 2) {
      throw ShapeError(
          detail::formatted("batch_norm: training needs two or more values a channel, and the input is {}", x.shape()));
    }
    if (detail::node_of(x).body != 0) {
      throw Error("batch_norm: scan and vmap cannot update running statistics. Use a plain loop, or layer_norm.");
    }
    const Standardised batch("batch_norm", wide, others, options.eps);
    const auto follow = [&](Array& average, const Array& share) {
      const Array kept = momentum == 1 ? Array(0) : (1 - momentum) * detail::widened(average);
      average = astype(kept + reshape(stop_gradient(share), channels), average.dtype());
    };
    follow(running.mean, momentum * batch.mean);
    follow(running.var, batch.squares * (momentum / (count - 1)) / batch.scale / batch.scale);
    y = batch.value;
  } else {
    y = (wide - spread(detail::widened(running.mean))) * rsqrt(spread(detail::widened(running.var)) + options.eps);
  }
  if (options.weight) y = y * spread(*options.weight);
  if (options.bias) y = y + spread(*options.bias);
  return astype(y, x.dtype());
}

KILN_INLINE Array narrow(const Array& x, int axis, int64_t start, int64_t length) {
  const int position = detail::resolve_axis("narrow", axis, x.shape());
  const int64_t size = x.shape()[position], first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    throw ShapeError(
        detail::formatted("narrow: axis {} of {} has no {} positions from {}", axis, x.shape(), length, start));
  }
  return swapaxes(swapaxes(x, 0, position)(range(first, first + length)), 0, position);
}

KILN_INLINE Array flatten(const Array& x, int first, int last) {
  const Shape shape = x.shape();
  const int from = detail::resolve_axis("flatten", first, shape), to = detail::resolve_axis("flatten", last, shape);
  if (from > to) throw ShapeError(detail::formatted("flatten: axis {} of {} comes after axis {}", first, shape, last));
  Shape merged;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axis <= from || axis > to) merged.push_back(1);
    merged[-1] *= shape[axis];
  }
  return reshape(x, merged);
}

// The comparisons below are chosen so that NaN passes through, and so that the gradient at a corner is PyTorch's.

KILN_INLINE Array relu(const Array& x) { return where(x <= 0, 0, x); }

KILN_INLINE Array hard_tanh(const Array& x, double low, double high) {
  if (!(low <= high)) throw Error(detail::formatted("hard_tanh: the lower bound {} is above the upper, {}", low, high));
  const DType dtype = is_float(x.dtype()) ? x.dtype() : f32;  // a bound beyond its range holds nothing back
  return where(x <= low, astype(low, dtype), where(x >= high, astype(high, dtype), x));
}

KILN_INLINE Array log_sigmoid(const Array& x) {
  const Array z = detail::wide_float(x), negative = z < 0;
  return detail::rounded_like(where(negative, z, 0) - log1p(exp(where(negative, z, -z))), x);
}

// These two gradients start again from x, so that none of the values in between is stored for them.

KILN_INLINE Array silu(const Array& x) {
  using namespace detail;
  Composed call("silu", x);
  if (call.is_known()) return call.again();
  require_real("silu", x.dtype());
  const Array wide = wide_float(x);
  return call.gives(with_derivative(rounded_like(wide * sigmoid(wide), x), {x}, [](const Backward& back) {
    const Array &g = back.cotangent(), z = wide_float(after(g, back.inputs[0])), step = sigmoid(z);
    return Arrays{rounded_like(weighted(widened(g), step * (1 + z * (1 - step))), g)};
  }));
}

KILN_INLINE Array gelu(const Array& x, Approximate approximate) {
  using namespace detail;
  Composed call("gelu", x, approximate);
  if (call.is_known()) return call.again();
  require_real("gelu", x.dtype());
  const Array y = rounded_like(functional::Gelu(x, approximate).value(), x);
  return call.gives(with_derivative(y, {x}, [approximate](const Backward& back) {
    const Array& g = back.cotangent();
    return Arrays{
        rounded_like(weighted(widened(g), functional::Gelu(after(g, back.inputs[0]), approximate).slope()), g)};
  }));
}

KILN_INLINE Array sum_of(const Arrays& inputs) { return detail::functional::fold("sum_of", inputs, std::plus{}); }

KILN_INLINE Array product_of(const Arrays& inputs) {
  return detail::functional::fold("product_of", inputs, std::multiplies{});
}

}  // namespace kiln::nn
