// Training steps of GPT-2 and ResNet-18. They are too large for the host, so each is checked against itself: the loss
// that it reports must fall along its gradients as steeply as they say.
#include <fmt/format.h>

#include <cmath>

#include "../../harness/check.hpp"
#include "gpt2.hpp"
#include "resnet.hpp"
#include "workloads.hpp"

namespace bench::models {
namespace {

/// What an optimiser's first step does.
struct FirstStep {
  const char* state;  // the name of the state that keeps the gradient,
  double share;       // times this
  double (*change)(double weight, double gradient);
};

struct Training {
  optim::Optimizer& optimizer;
  std::function<Array()> loss;
  int64_t classes;
  FirstStep first;

  Array step() const {
    const ValueAndGrad result = nn::value_and_grad(optimizer.module(), loss);
    optimizer.step(result);
    return result.value;
  }
};

/// Every seventh array from the last: that meets each kind of layer, and spares the host GPT-2's embedding.
void check_update(const Training& training, const Arrays& start, const Arrays& kept) {
  const Arrays now = training.optimizer.module().parameters();
  for (size_t k = (now.size() - 2) % 7 + 1; k < now.size(); k += 7) {
    const Vector before = to_host(start[k]);
    Vector found = to_host(now[k]), expected = to_host(kept[k]);
    for (size_t i = 0; i < before.size(); ++i) {
      found[i] -= before[i];
      expected[i] = training.first.change(before[i], expected[i] / training.first.share);
    }
    check_norm("update", found, expected, 0.05);
  }
}

/// Central differences along each quarter of the gradients, by further steps, which need no other kernels.
void check_slopes(const Training& training, const Arrays& start, const Arrays& kept) {
  constexpr size_t parts = 4;
  constexpr double rise = 0.02;  // far above the loss's rounding, and still in its linear range
  for (size_t part = 0; part < parts; ++part) {
    const auto within = [&](size_t k) { return k * parts / start.size() == part; };
    double squares = 0;
    for (size_t k = 0; k < start.size(); ++k) squares += within(k) ? sum(square(kept[k])).item<float>() : 0;
    const auto loss_at = [&](double distance) {
      Arrays moved;
      for (size_t k = 0; k < start.size(); ++k)
        moved.push_back(stored(start[k] + (within(k) ? distance : 0) * kept[k]));
      training.optimizer.module().set_parameters(moved);
      moved.clear();
      return training.step().item<float>();
    };
    const double distance = rise * training.first.share / squares;
    const double found = (loss_at(distance) - loss_at(-distance)) / 2;
    check_close(fmt::format("slope along part {} of the gradients", part + 1), {found}, {rise}, 0.2);
  }
}

template <class MakeNet>
void record(const Bench& bench, const Training& training, const MakeNet& make_net) {
  const auto check = [&](const Arrays& results) {
    check_close("loss of a guess", to_host(results[0]), {std::log(static_cast<double>(training.classes))}, 0.1);
    const Arrays start = from_seed(make_net).parameters();
    const nn::StateDict state = training.optimizer.state_dict();
    Arrays kept;
    for (size_t k = 0; k < start.size(); ++k)
      kept.push_back(state.at(fmt::format("state.{}.{}", k, training.first.state)));
    check_update(training, start, kept);
    check_slopes(training, start, kept);
  };
  bench.record(bench.measure({.build = [&] { return Arrays{training.step()}; }, .check = check}));
}

}  // namespace

void gpt2_train(const Bench& bench, bool mixed) {
  const int64_t batch = bench.size(8, 2), length = bench.size(1024, 16);
  const auto make_net = [&] { return Gpt2(bench, length); };
  Gpt2 net = from_seed(make_net);
  net.casts = !mixed;
  optim::AdamW adam(net, {.lr = 3e-4});
  const int64_t vocabulary = net.words.shape()[0];
  const Array tokens = below(vocabulary, {batch, length}), next = below(vocabulary, {batch * length});
  const auto loss = [&] {
    const Autocast products(mixed ? bf16 : f32);
    const Array logits = reshape(net.logits(tokens, range(0, length), causal), {-1, vocabulary});
    return nn::cross_entropy(mixed ? logits : astype(logits, f32), next);
  };
  const auto change = [](double w, double g) { return -3e-4 * (0.01 * w + g / (std::abs(g) + 1e-8)); };
  record(bench, {adam, loss, vocabulary, {"exp_avg", 0.1, change}}, make_net);
}

void resnet18_train(const Bench& bench) {
  const std::vector<int> depths = bench.options().smoke ? std::vector{1} : std::vector{2, 2, 2, 2};
  const auto make_net = [&] { return resnet(bench, depths, 1); };
  nn::Sequential net = from_seed(make_net);
  optim::SGD sgd(net, {.lr = 0.01, .momentum = 0.9});
  const Array images = pictures(bench, 128, f32), labels = below(1000, {images.shape()[0]});
  const auto loss = [&] { return nn::cross_entropy(net(images), labels); };
  const auto change = [](double, double g) { return -0.01 * g; };
  record(bench, {sgd, loss, 1000, {"momentum_buffer", 1, change}}, make_net);
}

}  // namespace bench::models
