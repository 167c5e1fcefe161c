#include "recurrent_layers.hpp"

namespace bench {

using namespace kiln;

Arrays lstm_gates(const Array& gates, const Array& c) {
  const auto [i, f, o, g] = split<4>(gates, -1);
  const Array next = sigmoid(f) * c + sigmoid(i) * tanh(g);
  return {sigmoid(o) * tanh(next), next};
}

namespace {

Arrays lstm_step(const Array& from_input, const Array& from_state, const Arrays& state) {
  return lstm_gates(from_input + from_state, state[1]);
}

Arrays normed_lstm_step(const Array& from_input, const Array& from_state, const Arrays& state) {
  const Array gates = from_input + from_state;
  const Array centred = gates - mean(gates, -1, keepdims);
  return lstm_gates(centred / sqrt(mean(centred * centred, -1, keepdims) + 1e-5), state[1]);
}

Arrays gru_step(const Array& from_input, const Array& from_state, const Arrays& state) {
  const Arrays x = split(from_input, 3, -1), s = split(from_state, 3, -1);
  const Array reset = sigmoid(x[0] + s[0]), keep = sigmoid(x[1] + s[1]);
  return {keep * state[0] + (1 - keep) * tanh(x[2] + reset * s[2])};
}

Array recur(const Cell& cell, const Array& x, std::span<const Array> weights, Loop loop) {
  Array bias = weights[2];
  for (const Array& part : weights.subspan(3)) bias = bias + part;
  const Array projected = matmul(x, weights[0]) + bias;
  const Array& recurrent = weights[1];
  Arrays state(cell.states, zeros({x.shape()[1], recurrent.shape()[0]}, x.dtype()));

  if (loop == Loop::scan) {
    const auto body = [&](const Arrays& carry, const Arrays& step) {
      const Arrays next = cell.step(step[0], matmul(carry[0], recurrent), carry);
      return ScanResult{next, {next[0]}};
    };
    return scan(body, state, {projected}).outputs[0];
  }
  Arrays outputs;
  for (int64_t t = 0; t < x.shape()[0]; ++t) {
    state = cell.step(projected(t), matmul(state[0], recurrent), state);
    outputs.push_back(state[0]);
  }
  return stack(outputs);
}

}  // namespace

const Cell lstm{.gates = 4, .states = 2, .biases = 2, .step = lstm_step, .on_host = host::lstm};
const Cell normed_lstm{.gates = 4, .states = 2, .biases = 1, .step = normed_lstm_step, .on_host = host::normed_lstm};
const Cell gru{.gates = 3, .states = 1, .biases = 1, .step = gru_step, .on_host = host::gru};

Arrays Stack::random_weights(double bound, DType dtype) const {
  Arrays weights;
  const auto add = [&](const Shape& shape) { weights.push_back(stored(random::uniform(shape, -bound, bound, dtype))); };
  const int64_t width = cell.gates * hidden;
  for (size_t layer = 0; layer < layers; ++layer) {
    add({layer == 0 ? inputs : hidden, width});
    add({hidden, width});
    for (size_t i = 0; i < cell.biases; ++i) add({width});
  }
  return weights;
}

Array Stack::operator()(Array x, std::span<const Array> weights, Loop loop) const {
  for (size_t layer = 0; layer < layers; ++layer) {
    x = recur(cell, x, weights.subspan(layer * arrays_per_layer(), arrays_per_layer()), loop);
  }
  return x;
}

Vectors Stack::on_host(Vectors steps, std::span<const Vector> weights) const {
  for (size_t layer = 0; layer < layers; ++layer) {
    steps = host::recur(cell.on_host, steps, weights.subspan(layer * arrays_per_layer(), arrays_per_layer()));
  }
  return steps;
}

}  // namespace bench
