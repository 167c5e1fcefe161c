// The network: one-hot bytes, a stack of recurrent layers, and a linear head that scores the next byte.
#pragma once

#include <kiln/kiln.hpp>
#include <map>

namespace char_rnn {

using namespace kiln;

// A cell takes its input x, already multiplied by the input weights; its state, of which h comes first; and the
// recurrent weights w. It returns the next state.

inline Arrays lstm(const Array& x, const Arrays& state, const Array& w) {
  const auto [i, f, o, g] = split<4>(x + matmul(state[0], w), -1);
  const Array c = sigmoid(f) * state[1] + sigmoid(i) * tanh(g);
  const Array h = sigmoid(o) * tanh(c);
  return {h, c};
}

inline Arrays gru(const Array& x, const Arrays& state, const Array& w) {
  const Array& h = state[0];
  const auto [xr, xz, xn] = split<3>(x, -1);
  const auto [hr, hz, hn] = split<3>(matmul(h, w), -1);
  const Array reset = sigmoid(xr + hr), keep = sigmoid(xz + hz);
  return {keep * h + (1 - keep) * tanh(xn + reset * hn)};
}

inline Arrays rnn(const Array& x, const Arrays& state, const Array& w) { return {tanh(x + matmul(state[0], w))}; }

struct Cell {
  Arrays (*step)(const Array& x, const Arrays& state, const Array& w);
  int gates;
  size_t states;
};

inline const std::map<std::string, Cell> cells{{"lstm", {lstm, 4, 2}}, {"gru", {gru, 3, 1}}, {"rnn", {rnn, 1, 1}}};

// A loop runs a cell over x of [steps, batch, features]. It advances `state`, and returns h at every step.

inline Array plain_loop(const Cell& cell, const Array& x, Arrays& state, const Array& w) {
  Arrays outputs;
  for (int64_t t = 0; t < x.shape()[0]; ++t) {
    state = cell.step(x(t), state, w);
    outputs.push_back(state[0]);
  }
  return stack(outputs);
}

inline Array scan_loop(const Cell& cell, const Array& x, Arrays& state, const Array& w) {
  const auto body = [&](const Arrays& carry, const Arrays& inputs) -> ScanResult {
    const Arrays next = cell.step(inputs[0], carry, w);
    return {next, {next[0]}};
  };
  const auto [last, outputs] = scan(body, state, {x});
  state = last;
  return outputs[0];
}

using Loop = Array (*)(const Cell& cell, const Array& x, Arrays& state, const Array& w);

inline const std::map<std::string, Loop> loops{{"scan", scan_loop}, {"plain", plain_loop}};

/// What a checkpoint fixes.
struct Recipe {
  std::string model = "lstm";
  int64_t hidden = 128, layers = 2, batch = 50, steps = 50;
  double dropout = 0;

  bool operator==(const Recipe&) const = default;
};

inline Array initial(const Shape& shape) { return random::uniform(shape, -0.08, 0.08); }

struct Layer : nn::Module {
  Layer(int64_t inputs, int64_t hidden, int64_t width)
      : w_input(initial({inputs, width})),
        b_input(initial({width})),
        w_hidden(initial({hidden, width})),
        b_hidden(initial({width})) {}

  nn::Members members() override {
    return {{"w_input", w_input}, {"b_input", b_input}, {"w_hidden", w_hidden}, {"b_hidden", b_hidden}};
  }

  Array w_input, b_input, w_hidden, b_hidden;
};

class Model : public nn::Module {
 public:
  using State = std::vector<Arrays>;  // of each layer

  Model(const Recipe& recipe, int64_t vocabulary, Loop loop)
      : recipe_(recipe), cell_(cells.at(recipe.model)), loop_(loop), vocabulary_(vocabulary) {
    const int64_t hidden = recipe.hidden;
    while (std::ssize(layers_) < recipe.layers) {
      Layer& layer = layers_.emplace_back(layers_.empty() ? vocabulary : hidden, hidden, cell_.gates * hidden);
      if (recipe.model == "lstm") layer.b_input.at(range(hidden, 2 * hidden)) = 1;  // at first, forget little
    }
    w_head_ = initial({hidden, vocabulary});
    b_head_ = initial({vocabulary});
    carried = blank_state(recipe.batch);
  }

  /// From tokens of [steps, batch] to the scores of the next tokens, [steps * batch, vocabulary].
  Array operator()(const Array& tokens, State& state) const {
    Array x = one_hot(tokens, vocabulary_);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      x = loop_(cell_, matmul(x, layer.w_input) + (layer.b_input + layer.b_hidden), state[i], layer.w_hidden);
      x = nn::dropout(x, recipe_.dropout, training());
    }
    return matmul(reshape(x, {-1, recipe_.hidden}), w_head_) + b_head_;
  }

  /// The mean loss on [steps + 1, batch] tokens, of which each is the target of the one before.
  Array loss(const Array& window, State& state) const {
    return nn::cross_entropy((*this)(window(range(0, -1)), state), reshape(window(range(1, _)), {-1}));
  }

  State blank_state(int64_t batch) const {
    State state(layers_.size());
    for (Arrays& parts : state) {
      while (parts.size() < cell_.states) parts.push_back(zeros({batch, recipe_.hidden}));
    }
    kiln::eval(flat(state));  // as every later state is, so that one set of kernels serves
    return state;
  }

  static Arrays flat(const State& state) {
    Arrays all;
    for (const Arrays& parts : state) all.insert(all.end(), parts.begin(), parts.end());
    return all;
  }

  nn::Members members() override {
    nn::Members members{{"w_head", w_head_}, {"b_head", b_head_}};
    for (size_t i = 0; i < layers_.size(); ++i) {
      members.emplace_back(fmt::format("layers.{}", i), layers_[i]);
      for (size_t part = 0; part < cell_.states; ++part) {
        members.push_back(nn::buffer(fmt::format("carried.{}.{}", i, part), carried[i][part]));
      }
    }
    return members;
  }

  /// The state between training batches. As a buffer it is evaluated with each step, and saved.
  State carried;

 private:
  Recipe recipe_;
  Cell cell_;
  Loop loop_;
  int64_t vocabulary_;
  std::vector<Layer> layers_;
  Array w_head_, b_head_;
};

}  // namespace char_rnn
