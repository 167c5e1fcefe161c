// Recurrences: a training step of char-rnn's model with three cells, and a time-stepper.
#include <cmath>

#include "../harness/openblas.hpp"
#include "elementwise.hpp"
#include "groups.hpp"
#include "recurrent_layers.hpp"
#include "training.hpp"

namespace bench {
namespace {

using namespace kiln;

/// Two layers and a linear head; gradients clipped to [-5, 5]; RMSprop.
class CharRnn {
 public:
  CharRnn(const Bench& bench, const Cell& cell, Loop loop)
      : stack_{cell, 2, vocabulary, bench.size(128, 16)},
        loop_(loop),
        steps_(bench.size(50, 4)),
        batch_(bench.size(50, 6)),
        weights_(stack_.random_weights(0.08, f32)) {
    weights_.push_back(stored(random::uniform({stack_.hidden, vocabulary}, -0.08, 0.08)));
    weights_.push_back(stored(random::uniform({vocabulary}, -0.08, 0.08)));
    for (const Array& weight : weights_) squares_.push_back(stored(zeros(weight.shape())));
    start_ = to_host(weights_);

    std::mt19937 generator(1);
    tokens_ = random_labels(batch_ * steps_, vocabulary, generator);
    targets_ = random_labels(batch_ * steps_, vocabulary, generator);
    const auto period = static_cast<size_t>(distinct_rows * steps_);
    load(repeating(tokens_, period), repeating(targets_, period));
  }

  Arrays step() {
    const auto loss = [&](const Arrays& w) {
      return mean_cross_entropy(matmul(stack_(input_, w, loop_), w[w.size() - 2]) + w.back(), labels_);
    };
    const auto [value, gradients] = value_and_grad(loss, weights_);
    for (size_t i = 0; i < weights_.size(); ++i) {
      const Array g = clip(gradients[i], -5, 5);
      squares_[i] = 0.95 * squares_[i] + 0.05 * g * g;
      weights_[i] = weights_[i] - 2e-3 * g / (sqrt(squares_[i]) + 1e-8);
    }
    return step_results(weights_, squares_, value);
  }

  /// Checks the first step, then loads the batch that is timed.
  void check(const Array& loss) {
    const auto on_host = [&](const Vectors& w) { return loss_on_host(w); };
    check_close("loss", to_host(loss), {on_host(start_)}, 1e-4);

    // After one step the squares give each gradient's size, and the way that its weight moved gives its sign.
    const Vectors weights = to_host(weights_), squares = to_host(squares_);
    Vectors gradients = squares;
    for (size_t k = 0; k < weights.size(); ++k) {
      Vector updated = start_[k];
      for (size_t i = 0; i < updated.size(); ++i) {
        gradients[k][i] = std::copysign(sqrt(squares[k][i] / 0.05), start_[k][i] - weights[k][i]);
        updated[i] -= 2e-3 * gradients[k][i] / (sqrt(squares[k][i]) + 1e-8);
      }
      check_close("update", weights[k], updated, 1e-5);
    }
    check_gradients(on_host, start_, gradients, 0.02);
    load(tokens_, targets_);
  }

 private:
  static constexpr int64_t vocabulary = 65, distinct_rows = 2;

  /// From [batch, steps] on the host to [steps, batch] on the device.
  void load(const std::vector<int64_t>& tokens, const std::vector<int64_t>& targets) {
    const auto time_major = [&](const std::vector<int64_t>& rows) {
      std::vector<int64_t> columns;
      for (int64_t i = 0; i < batch_ * steps_; ++i) columns.push_back(rows[size_t(i % batch_ * steps_ + i / batch_)]);
      return array(columns, {steps_, batch_});
    };
    input_ = stored(one_hot(time_major(tokens), vocabulary));
    labels_ = time_major(targets);
  }

  double loss_on_host(const Vectors& w) const {
    const auto steps = static_cast<size_t>(steps_);
    double total = 0;
    for (size_t first = 0; first < distinct_rows * steps; first += steps) {
      Vectors x(steps, Vector(vocabulary));
      for (size_t t = 0; t < steps; ++t) x[t][static_cast<size_t>(tokens_[first + t])] = 1;
      const Vectors h = stack_.on_host(x, w);
      for (size_t t = 0; t < steps; ++t) {
        const Vector logits = host::affine(h[t], w[w.size() - 2], w.back());
        total += host::cross_entropy(logits, static_cast<size_t>(targets_[first + t]));
      }
    }
    return total / static_cast<double>(distinct_rows * steps_);
  }

  Stack stack_;
  Loop loop_;
  int64_t steps_, batch_;
  Arrays weights_, squares_;
  Vectors start_;
  std::vector<int64_t> tokens_, targets_;
  Array input_, labels_;
};

void train(const Bench& bench, const Cell& cell, Loop loop) {
  set_matmul_precision(Precision::tf32);
  CharRnn model(bench, cell, loop);
  bench.record(bench.measure({
      .build = [&] { return model.step(); },
      .check = [&](const Arrays& results) { model.check(results.back()); },
  }));
}

void char_rnn_step(const Bench& bench) {
  train(bench, lstm, Loop::scan);
  record_openblas(bench, bench.size(1216, 67));  // 3.6 GFLOP, as many as a step's products
}

// ---- Lorenz systems, by the classical Runge-Kutta method

constexpr int64_t lorenz_steps = 1000;

template <class T>
std::vector<T> lorenz_step(const std::vector<T>& p) {
  constexpr double dt = 1e-3;
  using Point = std::vector<T>;
  const auto slope = [](const Point& q) -> Point {
    return {10 * (q[1] - q[0]), q[0] * (28 - q[2]) - q[1], q[0] * q[1] - 8.0 / 3 * q[2]};
  };
  const auto moved = [](const Point& q, double by, const Point& k) -> Point {
    return {q[0] + by * k[0], q[1] + by * k[1], q[2] + by * k[2]};
  };
  const Point k1 = slope(p), k2 = slope(moved(p, dt / 2, k1)), k3 = slope(moved(p, dt / 2, k2));
  const Point k4 = slope(moved(p, dt, k3));
  const auto weighted = [&](size_t i) { return k1[i] + 2 * (k2[i] + k3[i]) + k4[i]; };
  return moved(p, dt / 6, {weighted(0), weighted(1), weighted(2)});
}

void lorenz(const Bench& bench) {
  const int64_t systems = bench.size(100'000, 100);
  const auto coordinate = [&] { return stored(random::uniform({systems}, 5, 10)); };
  const Arrays start{coordinate(), coordinate(), coordinate()};
  const auto body = [](const Arrays& carry, const Arrays&) { return ScanResult{lorenz_step(carry), {}}; };
  const auto check = [&](const Arrays& results) {
    const Vectors from = to_host(start), to = to_host(results);
    for (size_t i = 0; i < from[0].size(); i += (from[0].size() - 1) / 9) {
      Vector point{from[0][i], from[1][i], from[2][i]};
      for (int64_t t = 0; t < lorenz_steps; ++t) point = lorenz_step(point);
      check_close("end point", {to[0][i], to[1][i], to[2][i]}, point, 1e-3);
    }
  };
  bench.record(bench.measure({
      .build = [&] { return scan(body, start, {}, {.length = lorenz_steps}).carry; },
      .check = check,
      .flops = static_cast<double>(systems * lorenz_steps * (4 * 8 + 4 * 6 + 3 * 4)),
      .calls = 5,
  }));
}

}  // namespace

Group recurrent_group() {
  return {"recurrent",
          {
              {"char_rnn_step", Suits::any, char_rnn_step},
              {"char_rnn_step_plain", Suits::any, [](const Bench& bench) { train(bench, lstm, Loop::plain); }},
              {"gru_step", Suits::any, [](const Bench& bench) { train(bench, gru, Loop::scan); }},
              {"normed_lstm_step", Suits::any, [](const Bench& bench) { train(bench, normed_lstm, Loop::scan); }},
              {"lorenz", Suits::any, lorenz},
          }};
}

}  // namespace bench
