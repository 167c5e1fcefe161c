// Freezing, groups, schedules, mixed precision and the loss scaler, and all of them in one checkpoint.
#include <cmath>
#include <numbers>
#include <thread>

#include "../../support/devices.hpp"
#include "../../support/fixtures.hpp"
#include "../../support/paper.hpp"
#include "../../support/room.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Floats = std::vector<float>;

Array pair_of(float value) { return array(Floats{value, -value}); }
bool is_vector(const std::string& /*name*/, const Array& parameter) { return parameter.ndim() == 1; }
nn::ParameterFilter named(const std::string& wanted) {
  return [=](const std::string& name, const Array&) { return name == wanted; };
}

struct Net : nn::Layer {
  nn::Linear body{4, 4}, head{4, 4};
  nn::Members members() override { return {{"body", body}, {"head", head}, {"tied", body.weight}}; }
  Array forward(const Array& x) override { return head(tanh(body(x))); }
};

}  // namespace

TEST_CASE("parameters have names, and can be frozen by module or by filter") {
  Net net;
  std::vector<std::string> names;
  for (const auto& [name, parameter] : net.named_parameters()) names.push_back(name);
  CHECK(names == std::vector<std::string>{"body.weight", "body.bias", "head.weight", "head.bias"});

  net.body.freeze();
  CHECK(net.frozen() == std::vector{true, true, false, false});
  net.unfreeze(is_vector);
  CHECK(Net(net).frozen() == std::vector{true, false, false, false});
  net.unfreeze();
  net.freeze(named("tied"));
  CHECK(net.frozen() == std::vector{true, false, false, false});
  net.freeze();
  CHECK(contains(message_of<Error>([&] { nn::value_and_grad(net, [&] { return sum(net.head.weight); }); }), "frozen"));
  net.head = nn::Linear(4, 2);
  CHECK(net.frozen() == std::vector{true, true, false, false});
  CHECK(contains(message_of<Error>([&] { net.freeze(named("haed")); }),
                 "freeze: the filter picks none of the module's 4"));
}

TEST_CASE("a frozen parameter has no gradient and no state, and starts afresh when it is unfrozen") {
  nn::ParameterList net({pair_of(1), pair_of(2)}), alone({pair_of(1)});
  optim::AdamW adam(net, {.lr = 0.1}), fresh(alone, {.lr = 0.1});
  const auto loss = [&] { return sum(net[0] * net[1]); };
  net.freeze(named("0"));
  const ValueAndGrad result = adam.value_and_grad(loss);
  CHECK(result.grads[0].to_vector<float>() == Floats{0, 0});
  CHECK(result.grads[1].to_vector<float>() == Floats{1, -1});
  for (int step = 0; step < 3; ++step) adam.step({pair_of(5), pair_of(5)});
  CHECK(net[0].to_vector<float>() == Floats{1, -1});
  CHECK(!adam.state_dict().contains("state.0.exp_avg"));

  net.unfreeze();
  adam.load_state_dict(adam.state_dict());
  adam.step({pair_of(5), pair_of(5)});
  fresh.step({pair_of(5)});
  CHECK(net[0].to_vector<float>() == alone[0].to_vector<float>());
  CHECK(adam.state_dict().at("state.1.step").item<int>() == 4);
}

TEMPLATE_TEST_CASE("a group steps as an optimiser of its own would", "", optim::SGD, optim::RMSprop, optim::Adagrad,
                   optim::Adam, optim::AdamW) {
  nn::ParameterList both({pair_of(1), pair_of(1)}), first({pair_of(1)}), second({pair_of(1)});
  TestType grouped(both, {.lr = 0.25, .weight_decay = 0.5});
  grouped.add_param_group(named("1"), {.lr_scale = 0.5});
  grouped.add_param_group(named("1"), {.weight_decay = 2});
  TestType plain(first, {.lr = 0.25, .weight_decay = 0.5}), other(second, {.lr = 0.125, .weight_decay = 2});
  for (const float gradient : {0.3F, -0.7F}) {
    grouped.step({pair_of(gradient), pair_of(gradient)});
    plain.step({pair_of(gradient)});
    other.step({pair_of(gradient)});
  }
  check_like(both.parameters(), {first[0], second[0]});
  CHECK(grouped.lr == 0.25);
  CHECK(contains(message_of<Error>([&] { grouped.add_param_group(is_vector, {.lr_scale = -1}); }), "lr_scale"));
}

TEST_CASE("schedules warm up and decay") {
  const optim::Schedule rise = optim::linear_warmup(2, 4),
                        fall = optim::cosine_decay(3, 14, {.warmup = 2, .min_lr = 1});
  CHECK(std::vector{rise(0), rise(1), rise(4), rise(9)} == std::vector{0.0, 0.5, 2.0, 2.0});
  CHECK(std::vector{fall(0), fall(1), fall(2), fall(14), fall(99)} == std::vector{0.0, 1.5, 3.0, 1.0, 1.0});
  CHECK(std::abs(fall(5) - (2 + std::numbers::sqrt2 / 2)) < 1e-12);
  CHECK(optim::cosine_decay(3, 10)(0) == 3);
  CHECK(contains(message_of<Error>([] { optim::cosine_decay(1, 5, {.warmup = 5}); }), "a warm-up of 5 steps"));

  nn::ParameterList net({pair_of(0)});
  optim::SGD sgd(net);
  sgd.schedule = rise;
  for (int step = 0; step < 3; ++step) sgd.step({pair_of(1)});
  CHECK(net[0].to_vector<float>() == Floats{-1.5, 1.5});
  sgd.schedule = [](int64_t) { return NAN; };
  CHECK(contains(message_of<Error>([&] { sgd.step({pair_of(1)}); }), "the schedule's rate"));
  CHECK((sgd.steps() == 3 && sgd.lr == 1));
}

TEST_CASE("small updates to 16-bit parameters add up") {
  const DType dtype = GENERATE(bf16, f16);
  nn::ParameterList net({array({1, -1}, dtype)});
  optim::SGD sgd(net, {.lr = 0x1p-13});
  const auto steps = [&](int count) {
    for (int step = 0; step < count; ++step) sgd.step({pair_of(1)});
  };
  steps(64);
  CHECK(net[0].to_vector<float>() == Floats{1 - 0x1p-7F, 0x1p-7F - 1});

  net.set_parameters({array({4, -4}, dtype)});
  steps(1);
  CHECK(net[0].to_vector<float>() == Floats{4, -4});
  nn::StateDict state = sgd.state_dict();
  CHECK(state.at("state.0.master").to_vector<float>() == Floats{4 - 0x1p-13F, 0x1p-13F - 4});

  optim::Adam adam(net), resumed(net);
  adam.step({pair_of(1)});
  state = adam.state_dict();
  state.erase("state.0.master");  // as PyTorch has it
  resumed.load_state_dict(state);
  resumed.step({pair_of(1)});
  CHECK(std::abs(resumed.state_dict().at("state.0.master").to_vector<float>()[0] - 4) < 0.003);
}

TEST_CASE("Autocast gives what casts by hand give") {
  Net net;
  const Array x = random::normal({3, 4}), target = random::normal({3, 4});
  eval(net.parameters(), x, target);
  const auto low = [](const Array& a) { return astype(a, bf16); };
  const ValueAndGrad by_hand = nn::value_and_grad(net, [&] {
    return nn::mse_loss(astype(low(detail::unrounded_linear(low(x), low(net.body.weight), net.body.bias)), f32),
                        target);
  });
  const Autocast mixed(bf16);
  const ValueAndGrad automatic = nn::value_and_grad(net, [&] { return nn::mse_loss(net.body(x), target); });
  check_like({automatic.value, automatic.grads[0], automatic.grads[1]},
             {by_hand.value, by_hand.grads[0], by_hand.grads[1]});

  const Array image = ones({1, 1, 3, 3});
  CHECK(net(x).dtype() == bf16);
  CHECK(nn::Conv2d(1, 1, 2)(image).dtype() == bf16);
  CHECK(matmul(astype(image, f16), image).dtype() == bf16);
  CHECK(nn::cross_entropy(net(x), argmax(x, -1)).dtype() == f32);
  CHECK(nn::LSTM(4, 4)(ones({2, 1, 4})).output.dtype() == f32);
  CHECK(matmul(astype(image, i32), image).dtype() == f32);
  if (current_device().features().f64) CHECK(matmul(astype(image, f64), image).dtype() == f64);
  DType elsewhere = bf16;
  std::thread([&] { elsewhere = matmul(image, image).dtype(); }).join();
  CHECK(elsewhere == f32);
  const Autocast off(f32);
  CHECK(net(x).dtype() == f32);
  CHECK(contains(message_of<TypeError>([] { return Autocast(i8); }), "not i8"));
}

TEST_CASE("Autocast casts a weight once, however it is used") {
  const OnPaper scope(paper::h100);
  const Array x = given({4096, 512}), weight = given({512, 512});
  const Autocast mixed(bf16);
  const auto loss = [&](const Arrays& w) {
    return sum(tanh(matmul(tanh(nn::linear(nn::linear(x, w[0]), w[0])), w[0])));
  };
  const Forms forms = forms_for(value_and_grad(loss, {weight}).grads);
  const auto casts_weight = [&](const detail::Value& value) {
    return value.op == detail::Op::cast && value.size == weight.size() && forms.graph[value.inputs[0]].dtype == f32 &&
           forms.graph[value.inputs[0]].kind != detail::Kind::reduce;  // as the parts of its gradient are
  };
  CHECK(std::ranges::count_if(forms.graph.values, casts_weight) == 1);
  for (const detail::Value* product : forms.heroes(detail::Kind::product))
    CHECK(forms.graph[product->inputs[0]].dtype == bf16);
}

TEST_CASE("the scaler saves gradients that vanish in f16") {
  nn::ParameterList net({filled({1, 1}, 1)});
  optim::SGD sgd(net);
  const Array x = filled({1, 1}, 1);
  const auto loss = [&] {
    const Autocast mixed(f16);
    return astype(matmul(x, net[0]), f32) * 0x1p-28;
  };
  CHECK(sgd.value_and_grad(loss).grads[0].item<float>() == 0);
  sgd.scaler.emplace();
  const ValueAndGrad result = sgd.value_and_grad(loss);
  CHECK(result.grads[0].item<float>() == 0x1p-28F);
  CHECK(result.value.item<float>() == 0x1p-28F);

  sgd.scaler = optim::GradScaler({.init_scale = 0x1p60});
  Arrays overflowed = sgd.value_and_grad(loss).grads;
  optim::clip_grad_value(overflowed, 1);
  CHECK(std::isnan(overflowed[0].item<float>()));
  CHECK(contains(message_of<Error>([] { return optim::GradScaler({.backoff_factor = 2}); }), "backoff_factor"));
}

TEST_CASE("a step that the scaler skips is as if it had not been") {
  const auto check = [](const auto& make) {
    nn::ParameterList net({pair_of(1), pair_of(2)}), twin = net;
    auto scaled = make(net), plain = make(twin);
    scaled.scaler = optim::GradScaler({.init_scale = 64, .growth_interval = 2});
    Floats scales;
    for (const float gradient : {INFINITY, 0.5F, NAN, 0.25F, -1.0F, 2.0F}) {
      scaled.step({pair_of(3), pair_of(gradient)});
      if (std::isfinite(gradient)) plain.step({pair_of(3), pair_of(gradient)});
      scales.push_back(scaled.scaler->scale.template item<float>());
    }
    CHECK(scales == Floats{32, 32, 16, 16, 32, 32});
    check_like(net.parameters(), twin.parameters());
    const nn::StateDict state = scaled.state_dict();
    for (const auto& [key, value] : plain.state_dict()) check_like({state.at(key)}, {value});
  };
  check([](nn::Module& net) { return optim::AdamW(net, {.lr = 0.1}); });
  check([](nn::Module& net) { return optim::Adagrad(net, {.lr = 0.1, .lr_decay = 0.5}); });
  check([](nn::Module& net) { return optim::SGD(net, {.lr = 0.1, .momentum = 0.9, .dampening = 0.5}); });
}

TEST_CASE("a fine-tuning run resumes bit for bit from one checkpoint") {
  struct Run {
    Run() {
      adam.add_param_group(named("1"), {.lr_scale = 2, .weight_decay = 0});
      adam.schedule = optim::cosine_decay(0.01, 8, {.warmup = 2});
      adam.scaler = optim::GradScaler({.growth_interval = 3});
    }
    void steps(const Floats& gradients) {
      for (const float gradient : gradients) adam.step(Arrays(3, pair_of(gradient)));
    }
    nn::ParameterList net{{pair_of(1), array({2, 3}, bf16), pair_of(4)}};
    optim::AdamW adam{net};
  };
  const Folder folder;
  Run whole, resumed;
  whole.net.freeze(named("2"));
  whole.steps({1, INFINITY, 2, 3});
  optim::save_checkpoint(folder / "stop", whole.adam);
  whole.steps({4, 5});
  optim::save_checkpoint(folder / "whole", whole.adam);

  optim::load_checkpoint(folder / "stop", resumed.adam);
  CHECK(resumed.adam.steps() == 4);
  resumed.steps({4, 5});
  optim::save_checkpoint(folder / "resumed", resumed.adam);
  CHECK((folder.read("resumed") == folder.read("whole")));
  CHECK(resumed.net[2].to_vector<float>() == Floats{4, -4});

  optim::AdamW ungrouped(resumed.net);
  CHECK(contains(message_of<FileError>([&] { optim::load_checkpoint(folder / "stop", ungrouped); }),
                 "its lr_scale of 1 is 2, and the optimiser's is not set"));
}

TEST_CASE("with few tokens, an AdamW step takes little more than the weights, their gradients and two moments") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  constexpr int64_t width = 301, words = 1001;
  const Array tokens = array({1, 7, 7, 1000});
  const Room room;
  nn::ParameterList net({random::normal({words, width}, 0, 0.1), random::normal({width, width}, 0, 0.1)});
  optim::AdamW adam(net, {.lr = 0.5, .eps = 1});
  const Floats before = net[1].to_vector<float>();
  const ValueAndGrad result = adam.value_and_grad(
      [&] { return nn::cross_entropy(nn::linear(nn::linear(nn::embedding(tokens, net[0]), net[1]), net[0]), tokens); });
  adam.step(result);
  CHECK(static_cast<double>(room.peak()) <= 4.2 * 4 * (words + width) * width);

  // The product that gives this gradient overwrites the weights and the moments.
  const Floats gradient = result.grads[1].to_vector<float>(), now = net[1].to_vector<float>();
  size_t wrong = 0;
  for (size_t i = 0; i < now.size(); ++i)
    wrong += !(std::abs(before[i] * 0.995 - 0.5 * gradient[i] / (std::abs(gradient[i]) + 1) - now[i]) < 1e-6);
  CHECK(wrong == 0);
}
