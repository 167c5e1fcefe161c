// Training steps of two small classifiers of 28 x 28 images: cross-entropy, and SGD at 0.05 with momentum 0.9.
#include <algorithm>
#include <cmath>

#include "../harness/check.hpp"
#include "groups.hpp"
#include "host_layers.hpp"
#include "training.hpp"

namespace bench {
namespace {

using namespace kiln;

constexpr int64_t side = 28, pixels = side * side, classes = 10;
constexpr size_t distinct_samples = 8;

struct Net {
  std::vector<Shape> layers;  // a convolution's weights are [out, in, height, width]; a linear layer's, [in, out]
  Array (*logits)(const Array& images, const Arrays& weights);
  Vector (*on_host)(const Vector& image, const Vectors& weights);
  bool uploads;  // each batch, from plain host memory
};

Array convnet(const Array& images, const Arrays& w) {
  Array x = max_pool2d(tanh(conv2d(images, w[0]) + w[1](_, newaxis, newaxis)), 3);
  x = max_pool2d(tanh(conv2d(x, w[2]) + w[3](_, newaxis, newaxis)), 2);
  x = tanh(matmul(reshape(x, {-1, 256}), w[4]) + w[5]);
  return matmul(x, w[6]) + w[7];
}

Vector convnet_on_host(const Vector& image, const Vectors& w) {
  Vector x = host::convolve_tanh_pool(image, side, w[0], w[1], 5, 3);
  x = host::affine(host::convolve_tanh_pool(x, 8, w[2], w[3], 5, 2), w[4], w[5]);
  for (double& value : x) value = std::tanh(value);
  return host::affine(x, w[6], w[7]);
}

Array mlp(const Array& images, const Arrays& w) {
  return matmul(maximum(matmul(reshape(images, {-1, pixels}), w[0]) + w[1], 0), w[2]) + w[3];
}

Vector mlp_on_host(const Vector& image, const Vectors& w) {
  Vector x = host::affine(image, w[0], w[1]);
  for (double& value : x) value = std::max(value, 0.0);
  return host::affine(x, w[2], w[3]);
}

struct Batch {
  std::vector<float> images;
  std::vector<int64_t> labels;

  Arrays upload() const { return {array(images, {labels.size(), 1, side, side}), array(labels)}; }
};

Batch random_batch(int64_t size) {
  std::mt19937 generator(1);
  Batch batch{std::vector<float>(static_cast<size_t>(size * pixels)), random_labels(size, classes, generator)};
  std::ranges::generate(batch.images, [&] { return std::uniform_real_distribution<float>()(generator); });
  return batch;
}

/// Each layer's weights and bias, initialised as PyTorch does.
Arrays random_weights(const Net& net) {
  Arrays weights;
  for (const Shape& shape : net.layers) {
    const bool linear = shape.size() == 2;
    const double bound = 1 / std::sqrt(static_cast<double>(linear ? shape[0] : shape[1] * shape[2] * shape[3]));
    weights.push_back(stored(random::uniform(shape, -bound, bound)));
    weights.push_back(stored(random::uniform({shape[linear ? 1 : 0]}, -bound, bound)));
  }
  return weights;
}

/// After the first step the velocities are the gradients.
void check_first_step(const Net& net, const Batch& batch, const Vectors& start, const Vectors& weights,
                      const Vectors& gradients, const Vector& loss) {
  const Vector images(batch.images.begin(), batch.images.end());
  const auto on_host = [&](const Vectors& w) {
    double total = 0;
    for (size_t i = 0; i < distinct_samples; ++i) {
      total += host::cross_entropy(net.on_host(host::row_of(images, i, pixels), w), size_t(batch.labels[i]));
    }
    return total / distinct_samples;
  };
  check_close("loss", loss, {on_host(start)}, 1e-3);
  check_gradients(on_host, start, gradients, 0.2);  // in tf32, a few maxima fall on the other side of a near tie
  for (size_t k = 0; k < start.size(); ++k) {
    Vector updated = start[k];
    for (size_t i = 0; i < updated.size(); ++i) updated[i] -= 0.05 * gradients[k][i];
    check_close("update", weights[k], updated, 1e-5);
  }
}

void train(const Bench& bench, const Net& net) {
  const Batch timed = random_batch(bench.size(128, 16));
  Batch batch{repeating(timed.images, distinct_samples * pixels), repeating(timed.labels, distinct_samples)};
  Arrays data = batch.upload(), weights = random_weights(net), velocities;
  for (const Array& weight : weights) velocities.push_back(stored(zeros(weight.shape())));
  const Vectors start = to_host(weights);

  const auto build = [&] {
    if (net.uploads) data = batch.upload();
    const auto loss = [&](const Arrays& w) { return mean_cross_entropy(net.logits(data[0], w), data[1]); };
    const auto [value, gradients] = value_and_grad(loss, weights);
    for (size_t i = 0; i < weights.size(); ++i) {
      velocities[i] = 0.9 * velocities[i] + gradients[i];
      weights[i] = weights[i] - 0.05 * velocities[i];
    }
    return step_results(weights, velocities, value);
  };
  const auto check = [&](const Arrays& results) {
    check_first_step(net, batch, start, to_host(weights), to_host(velocities), to_host(results.back()));
    batch = timed;
    data = batch.upload();
  };
  set_matmul_precision(Precision::tf32);
  bench.record(bench.measure({.build = build, .check = check}));
}

void convnet_step(const Bench& bench) {
  train(bench, {{{32, 1, 5, 5}, {64, 32, 5, 5}, {256, 200}, {200, classes}}, convnet, convnet_on_host, false});
}

void mlp_step(const Bench& bench) { train(bench, {{{pixels, 256}, {256, classes}}, mlp, mlp_on_host, true}); }

}  // namespace

Group nets_group() {
  return {"nets", {{"convnet_step", Suits::any, convnet_step}, {"mlp_step", Suits::any, mlp_step}}};
}

}  // namespace bench
