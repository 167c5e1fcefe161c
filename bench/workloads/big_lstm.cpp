// A wide, deep LSTM in f16: 8 layers of 1000 on a batch of 1024, over 32 steps of 256 inputs.
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <stdexcept>

#include "../harness/timing.hpp"
#include "groups.hpp"
#include "recurrent_layers.hpp"

namespace bench {
namespace {

using namespace kiln;

struct Model {
  explicit Model(const Bench& bench)
      : stack{lstm, static_cast<size_t>(bench.size(8, 2)), bench.size(256, 8), bench.size(1000, 24)},
        arguments(stack.random_weights(1 / std::sqrt(static_cast<double>(stack.hidden)), f16)) {
    arguments.push_back(stored(random::normal({bench.size(32, 3), bench.size(1024, 4), stack.inputs}, 0, 1, f16)));
  }

  Array forward() const { return stack(arguments.back(), arguments, Loop::scan); }

  ValueAndGrad both_ways() const {
    const auto total = [&](const Arrays& at) { return sum(astype(stack(at.back(), at, Loop::scan), f32)); };
    return value_and_grad(total, arguments);
  }

  /// The outputs for one row of the batch, which stands in the place of the input, one step after another.
  Vector on_host(const Vectors& at) const {
    const auto inputs = static_cast<size_t>(stack.inputs);
    Vectors steps;
    for (size_t t = 0; t < at.back().size() / inputs; ++t) steps.push_back(host::row_of(at.back(), t, inputs));
    Vector outputs;
    for (const Vector& h : stack.on_host(steps, at)) outputs.insert(outputs.end(), h.begin(), h.end());
    return outputs;
  }

  /// The weights, and the last row of the input.
  Vectors arguments_on_host() const {
    Arrays wanted = arguments;
    wanted.back() = arguments.back()(_, -1);
    return to_host(wanted);
  }

  double forward_flops() const {
    double weights = 0;
    for (const Array& x : arguments) weights += x.ndim() == 2 ? static_cast<double>(x.size()) : 0;
    return 2 * weights * static_cast<double>(arguments.back().shape()[0] * arguments.back().shape()[1]);
  }

  Stack stack;
  Arrays arguments;  // the weights, then the input
};

constexpr int64_t checked_steps = 3;

void check_forward(Model model, const Array& output) {
  model.arguments.back() = model.arguments.back()(range(0, checked_steps));
  check_close("first steps of the last row", to_host(output(range(0, checked_steps), -1)),
              model.on_host(model.arguments_on_host()), 0.02);
}

/// The whole model would keep the host for minutes, so this checks its first two layers over its first steps, at full
/// width, on a whole batch of one repeated row.
void check_backward(Model model) {
  const Array x = model.arguments.back()(range(0, checked_steps));
  const int64_t batch = x.shape()[1];
  model.stack.layers = 2;
  model.arguments.resize(model.stack.layers * model.stack.arrays_per_layer());
  model.arguments.push_back(stored(zeros(x.shape(), f16) + x(_, range(0, 1))));

  Arrays gradients = model.both_ways().grads;
  eval(gradients);
  gradients.back() = sum(astype(gradients.back(), f32), 1);
  const auto total = [&](const Vectors& at) {
    const Vector outputs = model.on_host(at);
    return static_cast<double>(batch) * std::accumulate(outputs.begin(), outputs.end(), 0.0);
  };
  check_gradients(total, model.arguments_on_host(), to_host(gradients), 0.03);
}

void check_finite(const Arrays& gradients) {
  for (const Array& gradient : gradients) {
    if (!all(isfinite(gradient))) throw std::runtime_error("wrong gradient: it is not finite");
  }
}

void forward(const Bench& bench) {
  const Model model(bench);
  bench.record(bench.measure({
      .build = [&] { return Arrays{model.forward()}; },
      .check = [&](const Arrays& results) { check_forward(model, results[0]); },
      .flops = model.forward_flops(),
      .calls = 3,
  }));
}

/// One call in three phases, with a wait after each.
void add_phases(const Model& model, int call, std::vector<Phase>& phases) {
  const auto timed = [&](const char* name, const std::function<void()>& enqueue) {
    profiler::start();
    const Stopwatch watch;
    enqueue();
    Phase phase{name, call, watch.microseconds()};
    for (const Profile::Kernel& kernel : profiler::stop().kernels)
      phase.device_microseconds += kernel.device_time * 1e6;
    phases.push_back(phase);
  };
  ValueAndGrad result;
  kiln::sync();
  timed("forward", [&] {
    result = model.both_ways();
    eval(result.value);
  });
  timed("input gradient", [&] { eval(result.grads.back()); });
  timed("weight gradients", [&] { eval(result.grads); });
}

void both_ways(const Bench& bench) {
  const Model model(bench);
  std::vector<Phase> phases;
  // There is one profiler, and the user's claim comes first.
  if (!bench.options().once && std::getenv("KILN_PROFILE") == nullptr) {
    for (int call = 1; call <= 4; ++call) add_phases(model, call, phases);
  }

  const auto build = [&] {
    auto [value, results] = model.both_ways();
    results.push_back(value);
    return results;
  };
  const auto check = [&](const Arrays& results) {
    check_finite(results);
    check_backward(model);
  };
  Figure figure = bench.measure({.build = build, .check = check, .flops = 3 * model.forward_flops(), .calls = 3});
  figure.phases = phases;
  bench.record(figure);
}

}  // namespace

Group big_lstm_group() {
  return {"big_lstm", {{"big_lstm_forward", Suits::gpu, forward}, {"big_lstm_both_ways", Suits::gpu, both_ways}}};
}

}  // namespace bench
