// ResNets for 1,000 classes, with random weights.
#pragma once

#include <vector>

#include "parts.hpp"

namespace bench::models {

inline nn::Sequential conv_norm(int64_t inputs, int64_t outputs, int64_t window, int64_t stride = 1) {
  return {nn::Conv2d(inputs, outputs, window, {.stride = stride, .padding = window / 2, .bias = false}),
          nn::BatchNorm(outputs)};
}

struct Residual : nn::Layer {
  Residual(int64_t inputs, int64_t width, int64_t outputs, int64_t stride) {
    if (outputs == width) {
      body = {conv_norm(inputs, width, 3, stride), nn::ReLU(), conv_norm(width, width, 3)};
    } else {
      body = {conv_norm(inputs, width, 1), nn::ReLU(), conv_norm(width, width, 3, stride), nn::ReLU(),
              conv_norm(width, outputs, 1)};
    }
    if (stride != 1 || inputs != outputs) skip = conv_norm(inputs, outputs, 1, stride);
  }
  nn::Members members() override { return {{"body", body}, {"skip", skip}}; }
  Array forward(const Array& x) override { return nn::relu(body(x) + skip(x)); }

  nn::Sequential body, skip;
};

/// `depths` are the blocks of each stage. An `expansion` above 1 makes them bottlenecks.
inline nn::Sequential resnet(const Bench& bench, const std::vector<int>& depths, int64_t expansion) {
  int64_t width = bench.size(64, 8), inputs = width;
  nn::Sequential net{conv_norm(3, width, 7, 2), nn::ReLU(), nn::MaxPool2d(3, {.stride = 2, .padding = 1})};
  for (size_t stage = 0; stage < depths.size(); ++stage, width *= 2) {
    for (int i = 0; i < depths[stage]; ++i) {
      net.push_back(Residual(inputs, width, expansion * width, stage > 0 && i == 0 ? 2 : 1));
      inputs = expansion * width;
    }
  }
  net.push_back([](const Array& x) { return mean(x, {2, 3}); });
  net.push_back(nn::Linear(inputs, 1000));
  return net;
}

inline Array pictures(const Bench& bench, int64_t batch, DType dtype) {
  const int64_t side = bench.size(224, 32);
  return noise({bench.size(batch, 8), 3, side, side}, dtype);
}

}  // namespace bench::models
