#include <numeric>

#include "../../support/devices.hpp"
#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

Arrays values_of(const nn::StateDict& state) {
  Arrays values;
  for (const auto& [key, value] : state) values.push_back(value);
  return values;
}

/// Takes two steps, hands the state to a new optimiser, takes two more, and compares all with PyTorch's four.
template <class Rule, class Options>
void check_rule(const std::string& name, Options options) {
  CAPTURE(name);
  const Fixture fixture("optimisers");
  nn::ParameterList parameters(fixture.list("start"));
  Rule first(parameters, options), second(parameters, options);
  for (const int step : {0, 1}) first.step(fixture.list(fmt::format("grad/{}", step)));
  second.load_state_dict(first.state_dict());
  for (const int step : {2, 3}) second.step(fixture.list(fmt::format("grad/{}", step)));

  const nn::StateDict theirs = fixture.under(name + "/optimizer");
  check_like(parameters.parameters(), fixture.list(name + "/parameter"));
  check_like(values_of(second.state_dict()), values_of(theirs));
  first.load_state_dict(theirs);
  CHECK(same_values(first.state_dict(), theirs));
}

/// A network whose training depends on the random stream, running statistics and the optimiser's state.
struct Training {
  explicit Training(int64_t hidden = 8)
      : net{nn::Linear(2, hidden), nn::BatchNorm(hidden), nn::ReLU(), nn::Dropout(0.25), nn::Linear(hidden, 1)} {}

  void steps(int count) {
    for (int i = 0; i < count; ++i) {
      const Array x = random::normal({16, 2});
      adam.step(nn::value_and_grad(net, [&] { return nn::mse_loss(net(x), x(_, range(0, 1))); }));
      adam.lr *= 0.9;
    }
  }

  nn::Sequential net;
  optim::Adam adam{net, {.lr = 0.01}};
};

}  // namespace

TEST_CASE("optimisers agree with PyTorch, in parameters and state") {
  using namespace optim;
  check_rule<SGD>("sgd", SGDOptions{});
  check_rule<SGD>("sgd_momentum", SGDOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.2, .weight_decay = 0.1});
  check_rule<SGD>("sgd_nesterov", SGDOptions{.lr = 0.1, .momentum = 0.9, .nesterov = true});
  check_rule<RMSprop>("rmsprop", RMSpropOptions{});
  check_rule<RMSprop>("rmsprop_centered",
                      RMSpropOptions{.alpha = 0.9, .weight_decay = 0.1, .momentum = 0.5, .centered = true});
  check_rule<Adagrad>("adagrad",
                      AdagradOptions{.lr_decay = 0.1, .weight_decay = 0.1, .initial_accumulator_value = 0.5});
  check_rule<Adam>("adam", AdamOptions{.lr = 0.1, .beta1 = 0.8, .beta2 = 0.9, .weight_decay = 0.1});
  check_rule<AdamW>("adamw", AdamWOptions{.lr = 0.1});
}

TEST_CASE("clipping agrees with PyTorch") {
  const Fixture fixture("optimisers");
  const Arrays grads = fixture.list("grad/0");
  Arrays by_value = grads, by_norm = grads, untouched = grads;
  optim::clip_grad_value(by_value, 0.5);
  optim::clip_grad_norm(by_norm, 0.5);
  optim::clip_grad_norm(untouched, 100);
  check_like(by_value, fixture.list("clip_value"));
  check_like(by_norm, fixture.list("clip_norm"));
  check_like(untouched, grads);
  CHECK(std::abs(optim::clip_grad_norm(by_norm, 1).item<double>() - 0.5) < 1e-5);
}

TEST_CASE("an update of all parameters is one launch, and a schedule compiles nothing") {
  const Fixture fixture("optimisers");
  nn::ParameterList parameters(fixture.list("start"));
  optim::Adam adam(parameters);
  adam.step(fixture.list("grad/0"));
  reset_stats();
  for (int step = 0; step < 5; ++step) {
    adam.lr *= 0.5;
    adam.step(fixture.list("grad/1"));
  }
  CHECK(stats().launches == 5);
  CHECK(stats().compiles == 0);
}

TEST_CASE("training resumes bit for bit") {
  const Folder folder;
  random::seed(1);
  Training whole;
  whole.steps(3);
  optim::save_checkpoint(folder / "stop", whole.adam, {{"step", "3"}});
  whole.steps(3);
  optim::save_checkpoint(folder / "whole", whole.adam);

  random::seed(2);
  Training resumed;
  CHECK(optim::load_checkpoint(folder / "stop", resumed.adam) == Metadata{{"step", "3"}});
  resumed.steps(3);
  optim::save_checkpoint(folder / "resumed", resumed.adam);
  CHECK((folder.read("resumed") == folder.read("whole")));
  CHECK(!same_values(load_safetensors(folder / "stop"), load_safetensors(folder / "whole")));
}

TEST_CASE("checkpoints pass to and from a device without f64, with the exact rate") {
  const Folder folder;
  Training wide;
  wide.adam.lr = 0.1;
  optim::save_checkpoint(folder / "wide", wide.adam);
  save_npy(folder / "doubles", array(std::vector{0.1}));
  {
    const DeviceScope scope(narrowed_device(least_gpu));
    Training narrow;
    optim::load_checkpoint(folder / "wide", narrow.adam);
    optim::save_checkpoint(folder / "narrow", narrow.adam);
    CHECK(contains(message_of<FileError>([&] { load_npy(folder / "doubles"); }), "it holds f64"));
  }
  Training back;
  optim::load_checkpoint(folder / "narrow", back.adam);
  CHECK(back.adam.lr == 0.1);
  CHECK(same_values(back.net.state_dict(), wide.net.state_dict()));
}

// Kiln wrote the fixture after two steps of Training, at half the rate each. It must never be written anew.
TEST_CASE("a checkpoint of format 1 opens whole") {
  Training resumed;
  CHECK(optim::load_checkpoint(fixture_path("checkpoint_v1"), resumed.adam) == Metadata{{"epoch", "2"}});
  CHECK(resumed.adam.lr == 0.0025);
  CHECK(random::state().seed == 3);
  const Fixture stored("checkpoint_v1");
  nn::StateDict found;
  for (const auto& [key, value] : resumed.net.state_dict()) found.emplace("model." + key, value);
  for (const auto& [key, value] : resumed.adam.state_dict()) found.emplace("optimizer." + key, value);
  nn::StateDict expected = stored.all;
  CHECK(expected.erase("random.state") + expected.erase("schedule.lr_bits") == 2);
  CHECK(same_values(found, expected));
}

TEST_CASE("Adam steps f16 parameters whose gradients are small") {
  nn::ParameterList parameters({ones({3}, f16)});
  optim::Adam(parameters, {.lr = 0.25}).step({array({0.0, 1e-3, 1.0}, f16)});
  CHECK(parameters[0].dtype() == f16);
  CHECK(parameters[0].to_vector<float>() == std::vector{1.0F, 0.75F, 0.75F});
}

TEST_CASE("a checkpoint that does not fit changes nothing") {
  const Folder folder;
  Training saved, other;
  saved.steps(1);
  optim::save_checkpoint(folder / "saved", saved.adam);
  const auto refusal = [&](const std::string& file, optim::Optimizer& optimizer) {
    optim::save_checkpoint(folder / "before", optimizer);
    std::string message = message_of<FileError>([&] { optim::load_checkpoint(folder / file, optimizer); });
    optim::save_checkpoint(folder / "after", optimizer);
    CHECK((folder.read("after") == folder.read("before")));
    return message;
  };

  Training wider(12);
  CHECK(contains(refusal("saved", wider.adam), R"("0.bias" has the shape [8], but must have [12])"));
  optim::RMSprop rmsprop(other.net);
  CHECK(contains(refusal("saved", rmsprop), R"("state.0.square_avg" of shape [8, 2] is missing)"));
  nn::save(folder / "weights", saved.net);
  CHECK(contains(refusal("weights", other.adam), "nn::load"));
  CHECK(contains(message_of<FileError>([&] { nn::load(folder / "saved", other.net); }), "load_checkpoint"));
  save_safetensors(folder / "newer", {}, {{"kiln_checkpoint", "2"}});
  CHECK(contains(refusal("newer", other.adam), R"(version "2")"));
}

TEST_CASE("fit sees every sample once an epoch, and learns") {
  random::seed(1);
  std::vector<int> seen, all(50);
  std::iota(all.begin(), all.end(), 0);
  for (const Array& batch : optim::shuffled_batches(50, 16))
    std::ranges::copy(batch.to_vector<int>(), std::back_inserter(seen));
  CHECK(std::ranges::is_permutation(seen, all));
  CHECK(seen != all);

  const Array x = random::normal({50, 1});
  nn::Linear line(1, 1);
  optim::SGD sgd(line, {.lr = 0.2});
  int64_t reports = 0;
  const auto history =
      optim::fit(sgd, [&](const Array& in, const Array& out) { return nn::mse_loss(line(in), out); }, x, 3 * x - 1,
                 {.epochs = 8, .batch_size = 16, .progress = [&](const optim::Progress& at) {
                    CHECK(++reports == (at.epoch - 1) * at.batches + at.batch);
                  }});
  CHECK(reports == 32);
  CHECK(history.front() > 1);
  CHECK(history.back() < 1e-6);
  CHECK(std::abs(line.weight.item<double>() - 3) < 1e-3);
}

TEST_CASE("an optimiser refuses what makes no sense") {
  const auto refusal = [](auto call) { return message_of<Error>(call); };
  nn::ParameterList parameters({array({1.0F}), array({2.0F, 3.0F})});
  optim::SGD sgd(parameters);
  CHECK(contains(refusal([&] { sgd.step(Arrays{ones({1})}); }), "1 gradients for 2 parameters"));
  CHECK(contains(refusal([&] {
                   sgd.step(Arrays{ones({1}), ones({1})});
                 }),
                 "parameter 1 is [2], but its gradient is [1]"));
  CHECK(parameters[0].item<float>() == 1);
  CHECK(contains(refusal([&] { return optim::SGD(parameters, {.lr = -1}); }), "lr"));
  CHECK(contains(refusal([&] { return optim::SGD(parameters, {.nesterov = true}); }), "nesterov"));
  CHECK(contains(refusal([&] { return optim::Adam(parameters, {.beta2 = 1}); }), "beta2"));
  nn::ReLU stateless;
  CHECK(contains(refusal([&] { return optim::SGD(stateless); }), "no parameters"));
}
