#include "host_layers.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace bench::host {
namespace {

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

Vector added(Vector a, const Vector& b) {
  std::ranges::transform(a, b, a.begin(), std::plus());
  return a;
}

}  // namespace

Vector row_of(const Vector& matrix, size_t row, size_t length) {
  const std::span part = std::span(matrix).subspan(row * length, length);
  return {part.begin(), part.end()};
}

Vector affine(const Vector& x, const Vector& weights, Vector bias) {
  const size_t outputs = bias.size();
  for (size_t i = 0; i < x.size(); ++i) {
    const double factor = x[i];
    if (factor == 0) continue;
    for (size_t j = 0; j < outputs; ++j) bias[j] += factor * weights[i * outputs + j];
  }
  return bias;
}

double cross_entropy(const Vector& logits, size_t label) {
  double total = 0;
  for (const double logit : logits) total += std::exp(logit);
  return std::log(total) - logits[label];
}

Vector convolve_tanh_pool(const Vector& x, size_t side, const Vector& weights, const Vector& bias, size_t window,
                          size_t pool) {
  const size_t planes = x.size() / side / side, pooled = (side - window + 1) / pool;
  const auto convolved = [&](size_t o, size_t row, size_t column) {
    double total = bias[o];
    const double* weight = &weights[o * planes * window * window];
    for (size_t c = 0; c < planes; ++c) {
      for (size_t i = 0; i < window; ++i) {
        for (size_t j = 0; j < window; ++j) total += *weight++ * x[(c * side + row + i) * side + column + j];
      }
    }
    return total;
  };
  Vector y(bias.size() * pooled * pooled);
  for (size_t at = 0; at < y.size(); ++at) {
    const size_t o = at / pooled / pooled, row = at / pooled % pooled * pool, column = at % pooled * pool;
    double largest = -HUGE_VAL;
    for (size_t i = 0; i < pool * pool; ++i)
      largest = std::max(largest, convolved(o, row + i / pool, column + i % pool));
    y[at] = std::tanh(largest);
  }
  return y;
}

void lstm_gates(const Vector& gates, State& state) {
  const size_t n = state.h.size();
  for (size_t j = 0; j < n; ++j) {
    state.c[j] = sigmoid(gates[n + j]) * state.c[j] + sigmoid(gates[j]) * std::tanh(gates[3 * n + j]);
    state.h[j] = sigmoid(gates[2 * n + j]) * std::tanh(state.c[j]);
  }
}

void lstm(const Vector& from_input, const Vector& from_state, State& state) {
  lstm_gates(added(from_input, from_state), state);
}

void normed_lstm(const Vector& from_input, const Vector& from_state, State& state) {
  Vector gates = added(from_input, from_state);
  const auto count = static_cast<double>(gates.size());
  double mean = 0, variance = 0;
  for (const double gate : gates) mean += gate / count;
  for (const double gate : gates) variance += (gate - mean) * (gate - mean) / count;
  for (double& gate : gates) gate = (gate - mean) / std::sqrt(variance + 1e-5);
  lstm_gates(gates, state);
}

void gru(const Vector& from_input, const Vector& from_state, State& state) {
  const size_t n = state.h.size();
  for (size_t j = 0; j < n; ++j) {
    const double reset = sigmoid(from_input[j] + from_state[j]), keep = sigmoid(from_input[n + j] + from_state[n + j]);
    state.h[j] = keep * state.h[j] + (1 - keep) * std::tanh(from_input[2 * n + j] + reset * from_state[2 * n + j]);
  }
}

Vectors recur(Cell cell, const Vectors& steps, std::span<const Vector> weights) {
  const Vector no_bias(weights[2].size());
  Vector bias = no_bias;
  for (const Vector& part : weights.subspan(2)) bias = added(bias, part);
  const size_t hidden = weights[1].size() / bias.size();

  State state{Vector(hidden), Vector(hidden)};
  Vectors outputs;
  for (const Vector& x : steps) {
    cell(affine(x, weights[0], bias), affine(state.h, weights[1], no_bias), state);
    outputs.push_back(state.h);
  }
  return outputs;
}

}  // namespace bench::host
