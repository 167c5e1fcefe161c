// Which module an optimiser trains after moves, and which one a gradient is taken of.
#include <memory>
#include <optional>
#include <type_traits>

#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

template <class Net>
struct Trainer {
  explicit Trainer(float start) : net({array({start})}) {}
  float weight() const { return net[0].template item<float>(); }
  void step() { sgd.step({array({1.0F})}); }

  Net net;
  optim::SGD sgd{net, {.lr = 1}};
};
using Plain = Trainer<nn::ParameterList>;

/// Its destructor leaves it without a move constructor.
struct NeverMoved : nn::ParameterList {
  using ParameterList::ParameterList;
  NeverMoved(const NeverMoved&) = default;
  ~NeverMoved() override = default;
};

std::string refusal_of(optim::Optimizer& optimizer) {
  return message_of<Error>([&] { optimizer.step({array({1.0F})}); });
}

}  // namespace

TEST_CASE("an optimiser cannot be copied, nor what holds one") {
  CHECK_FALSE(std::is_copy_constructible_v<optim::Adam>);
  CHECK_FALSE(std::is_copy_constructible_v<Plain>);
  CHECK_FALSE(std::is_copy_assignable_v<Plain>);
}

TEST_CASE("an optimiser that moves with its module trains it") {
  Plain a(10), b(20);
  std::swap(a, b);
  a.step();
  CHECK(a.weight() == 19);
  CHECK(b.weight() == 10);

  Plain c = std::move(a);
  a = Plain(30);
  c.step();
  CHECK(c.weight() == 18);
  CHECK(a.weight() == 30);

  std::vector<Plain> many;
  for (int i = 0; i < 9; ++i) many.emplace_back(10.0F * static_cast<float>(i));
  many.erase(many.begin());
  for (Plain& trainer : many) trainer.step();
  for (size_t i = 0; i < many.size(); ++i) CHECK(many[i].weight() == static_cast<float>(10 * i + 9));
}

TEST_CASE("an optimiser and its module may each move alone") {
  std::vector<nn::ParameterList> nets{nn::ParameterList({array({5.0F})})};
  std::vector<optim::SGD> rules;
  rules.emplace_back(nets[0], optim::SGDOptions{.lr = 1});
  rules.reserve(100);
  nets.reserve(100);
  rules[0].step({array({1.0F})});
  CHECK(nets[0][0].item<float>() == 4);
  CHECK(&rules[0].module() == nets.data());
}

TEST_CASE("an optimiser stays with a module that is copied or assigned to") {
  Plain trainer(5);
  const nn::ParameterList best = trainer.net;
  trainer.step();
  CHECK(best[0].item<float>() == 5);
  trainer.net = best;
  trainer.step();
  CHECK(trainer.weight() == 4);
  trainer.net = nn::ParameterList({array({8.0F})});
  trainer.step();
  CHECK(trainer.weight() == 7);
}

TEST_CASE("an optimiser refuses a module that is gone or in doubt") {
  auto net = std::make_unique<nn::ParameterList>(Arrays{array({1.0F})});
  optim::SGD orphan(*net);
  net.reset();
  CHECK(contains(refusal_of(orphan), "destroyed"));
  const Folder folder;
  CHECK_THROWS_AS(optim::save_checkpoint(folder / "run", orphan), Error);

  Plain a(1), b(2);
  std::swap(a.net, b.net);
  CHECK(contains(refusal_of(a.sgd), "another was put in its place"));

  Trainer<NeverMoved> source(1);
  const auto& left_behind = source.net;
  Trainer<NeverMoved> moved = std::move(source);
  CHECK(contains(refusal_of(moved.sgd), "the module or the copy"));
  CHECK(left_behind[0].item<float>() == 1);
}

TEST_CASE("an optimiser that is moved before its module is copied refuses too") {
  struct Reversed {
    std::optional<optim::SGD> sgd;
    NeverMoved net{{array({1.0F})}};
  } source;
  source.sgd.emplace(source.net);
  Reversed moved = std::move(source);
  CHECK(contains(refusal_of(moved.sgd.value()), "the module or the copy"));
}

TEST_CASE("an optimiser may move on its own after its module was copied") {
  nn::ParameterList net({array({5.0F})});
  std::vector<optim::SGD> rules;
  rules.emplace_back(net, optim::SGDOptions{.lr = 1});
  const nn::ParameterList target = net;
  rules.reserve(100);
  rules[0].step({array({1.0F})});
  CHECK(net[0].item<float>() == 4);
  CHECK(target[0].item<float>() == 5);
}

TEST_CASE("an optimiser trains a module that has come back") {
  Plain trainer(5);
  nn::ParameterList average({array({50.0F})});
  for (int turn = 0; turn < 2; ++turn) {
    std::swap(trainer.net, average);
    CHECK(contains(refusal_of(trainer.sgd), "another was put in its place"));
    std::swap(trainer.net, average);
    trainer.step();
  }
  const auto passed_on = [](nn::ParameterList net) { return net; };
  trainer.net = passed_on(std::move(trainer.net));
  trainer.step();
  CHECK(trainer.weight() == 2);
  CHECK(average[0].item<float>() == 50);
}

TEST_CASE("an optimiser refuses a parameter that has changed its shape") {
  nn::ParameterList net({array({1.0F})});
  optim::SGD sgd(net, {.momentum = 0.9});
  net = nn::ParameterList({array({1.0F, 2.0F})});
  CHECK(contains(message_of<Error>([&] { sgd.step({array({1.0F, 1.0F})}); }), "was [1]"));
}

TEST_CASE("a loss that uses none of the parameters is an error") {
  nn::Linear layer(2, 1);
  nn::Sequential holder{layer};
  const Array x = ones({3, 2}), before = sum(layer(x));
  const auto refusal = [&](const std::function<Array()>& loss) {
    return message_of<Error>([&] { nn::value_and_grad(layer, loss); });
  };
  const auto slope = [&](nn::Layer& net) {
    return sum(value_and_grad([&](const Arrays& at) { return sum(square(net(at[0]))); }, {x}).grads[0]);
  };
  CHECK(contains(refusal([&] { return sum(holder(x)); }), "uses none of the module's parameters"));
  CHECK(contains(refusal([&] { return before * 2; }), "uses none"));
  CHECK(contains(refusal([&] { return slope(holder); }), "uses none"));

  CHECK_NOTHROW(nn::value_and_grad(layer, [&] { return slope(layer); }));
  CHECK_NOTHROW(nn::value_and_grad(layer, [&] { return sum(stop_gradient(layer(x))); }));
  const Arrays grads = nn::value_and_grad(layer, [&] { return sum(*layer.bias); }).grads;
  check_like(grads, {zeros({1, 2}), ones({1})});
}

TEST_CASE("an empty batch gives gradients of zeros") {
  const Array batch = zeros({0, 2});
  for (const bool bias : {false, true}) {
    nn::Linear layer(2, 1, {.bias = bias});
    check_like({nn::value_and_grad(layer, [&] { return sum(layer(batch)); }).grads[0]}, {zeros({1, 2})});
  }
}

TEST_CASE("the padding row is not trained, from whichever end it is counted") {
  nn::Embedding table(3, 1, {.padding_index = -1});
  const Arrays grads = nn::value_and_grad(table, [&] { return sum(table(array({0, 2, -1}))); }).grads;
  CHECK(grads[0].to_vector<float>() == std::vector<float>{1, 0, 0});
}

TEST_CASE("a loss may add layers to its module") {
  struct Growing : nn::Module {
    std::vector<Array> weights{array({3.0F})};
    nn::Members members() override {
      nn::Members all;
      for (Array& weight : weights) all.emplace_back(std::to_string(all.size()), weight);
      return all;
    }
  } net;
  const auto result = nn::value_and_grad(net, [&] {
    net.weights.resize(50, array({1.0F}));
    return sum(net.weights[0]);
  });
  check_like(result.grads, {ones({1})});
  CHECK(net.weights[0].item<float>() == 3);
}
