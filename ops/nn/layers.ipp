#pragma once

#include <cmath>

#include "../../compiler/base/format.hpp"
#include "../core/creation.hpp"
#include "../elementwise/elementwise.hpp"
#include "../random/random.hpp"
#include "../reduce/reductions.hpp"
#include "layers.hpp"

namespace kiln {

KILN_INLINE Array detail::initial_weights(const Shape& shape, int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return bound > 0 ? random::uniform(shape, -bound, bound) : zeros(shape);
}

namespace nn {

KILN_INLINE Linear::Linear(int64_t inputs, int64_t outputs, LinearOptions options)
    : weight(detail::initial_weights({outputs, inputs}, inputs)) {
  if (options.bias) bias = detail::initial_weights({outputs}, inputs);
}

KILN_INLINE Embedding::Embedding(int64_t rows, int64_t features, EmbeddingOptions options)
    : weight(random::normal({rows, features})), options(options) {
  if (options.padding_index) weight.at(*options.padding_index) = 0;
}

KILN_INLINE LayerNorm::LayerNorm(const Shape& normalized, LayerNormOptions options)
    : normalized_(normalized), eps_(options.eps) {
  if (options.affine) weight = ones(normalized);
  if (options.affine && options.bias) bias = zeros(normalized);
}

KILN_INLINE RMSNorm::RMSNorm(const Shape& normalized, RMSNormOptions options)
    : normalized_(normalized), eps_(options.eps) {
  if (options.affine) weight = ones(normalized);
}

KILN_INLINE GroupNorm::GroupNorm(int64_t groups, int64_t channels, GroupNormOptions options)
    : groups_(groups), eps_(options.eps) {
  if (groups < 1 || channels % groups != 0)
    throw ShapeError(detail::formatted("GroupNorm: cannot divide {} channels into {} groups", channels, groups));
  if (options.affine) weight = ones({channels});
  if (options.affine && options.bias) bias = zeros({channels});
}

KILN_INLINE BatchNorm::BatchNorm(int64_t channels, BatchNormOptions options)
    : running{zeros({channels}), ones({channels})}, batches_tracked(zeros({}, i64)), options(options) {
  if (options.affine) weight = ones({channels});
  if (options.affine) bias = zeros({channels});
}

KILN_INLINE Members BatchNorm::members() {
  return {{"weight", weight},
          {"bias", bias},
          buffer("running_mean", running.mean),
          buffer("running_var", running.var),
          buffer("num_batches_tracked", batches_tracked)};
}

KILN_INLINE Array BatchNorm::forward(const Array& x) {
  const auto buffers = [&] { return std::vector{&running.mean, &running.var, &batches_tracked}; };
  return detail::forward_pass(*this, buffers, [&] {
    Array y = batch_norm(x, running, training(), {weight, bias, options.eps}, options.momentum);
    if (training()) batches_tracked += 1;
    return y;
  });
}

KILN_INLINE Identity::Identity() : Lambda([](const Array& x) { return x; }) {}
KILN_INLINE Narrow::Narrow(int axis, int64_t start, int64_t length)
    : Lambda([=](const Array& x) { return narrow(x, axis, start, length); }) {}
KILN_INLINE Flatten::Flatten(int first, int last) : Lambda([=](const Array& x) { return flatten(x, first, last); }) {}
KILN_INLINE Tanh::Tanh() : Lambda([](const Array& x) { return tanh(x); }) {}
KILN_INLINE Sigmoid::Sigmoid() : Lambda([](const Array& x) { return sigmoid(x); }) {}
KILN_INLINE ReLU::ReLU() : Lambda(relu) {}
KILN_INLINE GELU::GELU(Approximate approximate) : Lambda([=](const Array& x) { return gelu(x, approximate); }) {}
KILN_INLINE SiLU::SiLU() : Lambda(silu) {}
KILN_INLINE Exp::Exp() : Lambda([](const Array& x) { return exp(x); }) {}
KILN_INLINE Sqrt::Sqrt() : Lambda([](const Array& x) { return sqrt(x); }) {}
KILN_INLINE Square::Square() : Lambda([](const Array& x) { return square(x); }) {}
KILN_INLINE Abs::Abs() : Lambda([](const Array& x) { return abs(x); }) {}
KILN_INLINE LogSigmoid::LogSigmoid() : Lambda(log_sigmoid) {}
KILN_INLINE HardTanh::HardTanh(double low, double high)
    : Lambda([=](const Array& x) { return hard_tanh(x, low, high); }) {}
KILN_INLINE Softmax::Softmax(int axis) : Lambda([=](const Array& x) { return softmax(x, axis); }) {}
KILN_INLINE LogSoftmax::LogSoftmax(int axis) : Lambda([=](const Array& x) { return log_softmax(x, axis); }) {}

KILN_INLINE Members Sequential::members() {
  Members members;
  members.reserve(layers_.size());
  for (AnyLayer& layer : layers_) members.emplace_back(std::to_string(members.size()), layer.get());
  return members;
}

KILN_INLINE Array Sequential::forward(const Array& x) {
  Array y = x;
  for (AnyLayer& layer : layers_) y = layer.get()(y);
  return y;
}

}  // namespace nn
}  // namespace kiln
