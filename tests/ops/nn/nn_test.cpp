#include <limits>

#include "../../support/layer_cases.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// Applies the first layer to the first input, and so on.
void check_side_by_side(const Fixture& fixture, const std::string& name, nn::Sequential layers) {
  check_function(fixture, name, [&](Arrays x) {
    for (size_t i = 0; i < x.size(); ++i) x[i] = layers.at(i)(x[i]);
    return x;
  });
}

// The twins of tests/fixtures/networks.py.

nn::Sequential convnet() {
  return {nn::Conv2d(1, 4, 3), nn::BatchNorm(4), nn::Tanh(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(36, 5)};
}

struct Tagger : nn::Layer {
  nn::Embedding embed{7, 3};
  nn::LSTM lstm{3, 4, {.layers = 2}};
  nn::Linear head{4, 2};

  nn::Members members() override { return {{"embed", embed}, {"lstm", lstm}, {"head", head}}; }
  Array forward(const Array& tokens) override { return head(lstm(embed(tokens)).output); }
};

std::map<std::string, nn::AnyLayer> networks() { return {{"convnet", convnet()}, {"tagger", Tagger()}}; }

}  // namespace

TEST_CASE("layers without state agree with PyTorch") {
  const Fixture fixture("layers");
  check_side_by_side(
      fixture, "activations",
      {nn::Identity(), nn::Tanh(), nn::Sigmoid(), nn::ReLU(), nn::GELU(), nn::GELU(nn::Approximate::tanh), nn::Square(),
       nn::Abs(), nn::LogSigmoid(), nn::HardTanh(), nn::HardTanh(-2, 0.5)});
  check_side_by_side(fixture, "exp_sqrt", {nn::Exp(), nn::Sqrt()});
  check_side_by_side(fixture, "softmaxes", {nn::Softmax(0), nn::LogSoftmax()});
  check_layer(fixture, "narrow_flatten", nn::Sequential{nn::Narrow(1, -3, 2), nn::Flatten()});
  check_function(fixture, "sum_product", [](const Arrays& x) { return Arrays{nn::Sum()(x), nn::Product()(x)}; });
}

TEST_CASE("dense and normalising layers agree with PyTorch") {
  const Fixture fixture("layers");
  check_layer(fixture, "linear", nn::Linear(4, 3));
  check_layer(fixture, "linear_without_bias", nn::Linear(4, 3, {.bias = false}));
  check_layer(fixture, "embedding", nn::Embedding(5, 3, {.padding_index = 1}));
  check_layer(fixture, "layer_norm", nn::LayerNorm(Shape{3, 4}));
  check_layer(fixture, "batch_norm", nn::BatchNorm(3, {.momentum = 0.3}));
  nn::BatchNorm trained(3);
  trained.eval();
  check_layer(fixture, "batch_norm_eval", trained);
}

TEST_CASE("layers over images agree with PyTorch") {
  const Fixture fixture("layers");
  check_layer(fixture, "conv", nn::Conv2d(4, 6, {3, 2}, {.stride = 2, .padding = 1, .dilation = {1, 2}, .groups = 2}));
  check_layer(fixture, "max_pool", nn::MaxPool2d(3, {.stride = 2, .padding = 1, .ceil_mode = true}));
  check_layer(fixture, "avg_pool", nn::AvgPool2d({2, 3}, {.padding = 1}));
}

TEST_CASE("recurrent layers agree with PyTorch") {
  const Fixture fixture("layers");
  nn::LSTM lstm(3, 4, {.layers = 2, .batch_first = true, .bidirectional = true});
  check_case(fixture, "lstm", lstm, [&](const Arrays& x) {
    const auto [output, state] = lstm(x[0], {x[1], x[2]});
    return Arrays{output, state.h, state.c};
  });
  const auto both = [](const nn::GRUResult& result) { return Arrays{result.output, result.h}; };
  nn::GRU stacked(3, 4, {.layers = 2}), single(3, 4, {.bias = false});
  check_case(fixture, "gru", stacked, [&](const Arrays& x) { return both(stacked(x[0], x[1])); });
  check_case(fixture, "gru_of_one_sequence", single, [&](const Arrays& x) { return both(single(x[0])); });
}

TEST_CASE("losses agree with PyTorch") {
  using enum nn::Reduction;
  const Fixture fixture("losses");
  const Array weight = array({0.5F, 2.0F, 1.0F});
  const auto check_loss = [&]<class Options>(const std::string& name,
                                             Array (*loss)(const Array&, const Array&, Options),
                                             std::type_identity_t<Options> options) {
    check_function(fixture, name, [&](const Arrays& x) { return Arrays{loss(x[0], x[1], options)}; });
  };
  check_function(fixture, "mse", [](const Arrays& x) {
    return Arrays{nn::mse_loss(x[0], x[1]), nn::mse_loss(x[0], x[1], none)};
  });
  check_loss("bce", nn::binary_cross_entropy, mean);
  check_loss("bce_logits", nn::binary_cross_entropy_with_logits, sum);
  check_loss("nll", nn::nll_loss, {.weight = weight});
  check_loss("cross_entropy", nn::cross_entropy, {});
  check_loss("cross_entropy_of_pixels", nn::cross_entropy,
             {.weight = weight, .ignore_index = 0, .label_smoothing = 0.1});
  check_loss("cross_entropy_of_probabilities", nn::cross_entropy, {.weight = weight, .label_smoothing = 0.1});
}

TEST_CASE("losses stay finite at the edges, and refuse labels out of range") {
  const auto saturated = value_and_grad(
      [](const Arrays& p) {
        return nn::binary_cross_entropy(p[0], array({1.0F, 1.0F}));
      },
      {array({0.0F, 1.0F})});
  CHECK(saturated.value.item<float>() == 50);
  CHECK(std::ranges::all_of(saturated.grads[0].to_vector<float>(), [](float g) { return std::isfinite(g); }));

  const auto tiny = value_and_grad(
      [](const Arrays& p) {
        return nn::binary_cross_entropy(p[0], array({1.0F, 1.0F}));
      },
      {array({1e-39F, 1.0F})});
  CHECK(tiny.grads[0].to_vector<float>() == saturated.grads[0].to_vector<float>());
  CHECK(std::abs(nn::mse_loss(array({300, 0, 0, 0}, f16), zeros({4}, f16)).item<float>() - 22500) < 16);
  CHECK_THROWS_AS(nn::binary_cross_entropy_with_logits(array({2}), array({0.9F})), TypeError);

  const Array masked = array({0.0F, -std::numeric_limits<float>::infinity()}, {1, 2});
  CHECK(nn::cross_entropy(masked, array({0})).item<float>() == 0);
  for (const int label : {2, -1}) CHECK_THROWS_AS(nn::cross_entropy(masked, array({label})).item<float>(), ShapeError);
}

TEST_CASE("a batch norm refuses to train in a scan's body, and stays whole") {
  nn::Sequential net{nn::BatchNorm(2)};
  const auto body = [&](const Arrays& state, const Arrays&) { return ScanResult{{net(state[0])}, {}}; };
  CHECK(contains(message_of<Error>([&] { scan(body, {ones({3, 2})}, {}, {.length = 2}); }), "batch_norm"));
  CHECK(net.buffers()[0].to_vector<float>() == std::vector{0.0F, 0.0F});
  CHECK_THROWS_AS(net.at<nn::Linear>(0), Error);
}

TEST_CASE("networks that PyTorch saved give its outputs") {
  const Fixture fixture("networks");
  for (auto& [name, held] : networks()) {
    nn::Layer& network = held.get();
    nn::load(fixture_path(name), network);
    network.eval();
    check_like({network(fixture.list(name + "/input")[0])}, fixture.list(name + "/output"));
  }
}

TEST_CASE("dropout drops its share, in the gradient too, and only in training") {
  random::seed(1);
  nn::Sequential net{nn::Dropout(0.75)};
  const Array x = array(std::vector(4000, 1.0F));
  Array y;
  const Array grad = value_and_grad([&](const Arrays& a) { return sum(y = net(a[0])); }, {x}).grads[0];
  const auto values = y.to_vector<float>();
  const auto kept = std::ranges::count(values, 4.0F);
  CHECK(kept + std::ranges::count(values, 0.0F) == 4000);
  CHECK(std::abs(kept - 1000) < 120);
  CHECK(grad.to_vector<float>() == values);
  CHECK(nn::dropout(x, 1).to_vector<float>() == std::vector(4000, 0.0F));
  net.eval();
  CHECK(net(x).to_vector<float>() == x.to_vector<float>());
}

TEST_CASE("initial weights have PyTorch's range") {
  random::seed(1);
  for (const Array& weight :
       {nn::Linear(100, 20).weight, nn::Conv2d(4, 20, 5).weight, nn::GRU(7, 100).weights[0].weight_ih}) {
    const auto [low, high] = std::ranges::minmax(weight.to_vector<float>());
    CHECK((low >= -0.1F && low < -0.099F && high > 0.099F && high <= 0.1F));
  }
}

TEST_CASE("a module is a value") {
  nn::Sequential net{nn::Linear(1, 1), [](const Array& x) { return x; }};
  net.set_parameters({array({2.0F}, {1, 1}), array({3.0F})});
  nn::Sequential copy = net;
  copy.at<nn::Linear>(0).bias = array({4.0F});
  CHECK(net.state_dict().at("0.bias").item<float>() == 3);
  CHECK(copy.state_dict().at("0.bias").item<float>() == 4);

  CHECK_THROWS_AS(nn::value_and_grad(net, [&] { return net(zeros({5})); }), ShapeError);
  CHECK(net.parameters()[0].item<float>() == 2);

  nn::BatchNorm norm(2);
  norm.to(f16);
  CHECK(norm(zeros({3, 2}, f16)).dtype() == f16);
  CHECK(norm.running.var.dtype() == f16);
  CHECK(norm.batches_tracked.dtype() == i64);
}

TEST_CASE("a weight that is listed twice is one parameter") {
  struct Tied : nn::Module {
    Array w = array({3.0F});
    nn::Members members() override { return {{"encode", w}, {"decode", w}}; }
  } tied;
  CHECK(tied.state_dict().size() == 2);
  check_like(nn::value_and_grad(tied, [&] { return sum(tied.w * tied.w); }).grads, {array({6.0F})});
  tied.load_state_dict({{"decode", array({5.0F})}});
  CHECK(tied.w.item<float>() == 5);
  CHECK_THROWS_AS(tied.load_state_dict({}), ShapeError);
}

TEST_CASE("a file that does not fit the module names the key, and changes nothing") {
  const Folder folder;
  nn::Sequential net = convnet();
  nn::load(fixture_path("convnet"), net);
  const nn::StateDict before = net.state_dict();
  const auto refusal = [&](const std::function<void(nn::StateDict&)>& spoil) {
    nn::StateDict state = before;
    state["0.bias"] = array(std::vector(4, 9.0F));
    spoil(state);
    save_safetensors(folder / "weights", state);
    std::string message = message_of<FileError>([&] { nn::load(folder / "weights", net); });
    CHECK(contains(message, "weights"));
    CHECK(same_values(net.state_dict(), before));
    return message;
  };
  CHECK(contains(refusal([](auto& state) {
                   state["5.bias"] = array({1.0F, 2.0F});
                 }),
                 R"("5.bias" has the shape [2], but must have [5])"));
  CHECK(contains(refusal([](auto& state) { state["5.bias"] = array(std::vector(5, 1)); }),
                 R"("5.bias" is i32, but must be f32)"));
  CHECK(contains(refusal([](auto& state) { state.erase("5.bias"); }), R"("5.bias" of shape [5] is missing)"));
  CHECK(contains(refusal([](auto& state) { state["6.bias"] = state["5.bias"]; }), R"("6.bias" is not expected)"));
}

TEST_CASE("a wrong input names the layer and the shapes") {
  const auto refusal = [](auto call) { return message_of<Error>(call); };
  const Array x = zeros({2, 5});
  CHECK(contains(refusal([&] { nn::Linear(4, 3)(x); }), "linear: the input [2, 5] does not fit the weight [3, 4]"));
  CHECK(contains(refusal([&] { nn::LayerNorm(4)(x); }), "layer_norm: the input [2, 5] does not end in [4]"));
  CHECK(contains(refusal([&] { nn::BatchNorm(4)(x); }), "batch_norm: axis 1 of the input [2, 5]"));
  CHECK(contains(refusal([&] { nn::BatchNorm(5)(zeros({1, 5})); }), "two or more values"));
  CHECK(contains(refusal([&] { nn::LSTM(4, 3)(x); }), "LSTM: the input must be [steps, batch, 4]"));
  CHECK(contains(refusal([&] { nn::GRU(5, 3)(x, zeros({3})); }), "needs a state of [1, 3], not [3]"));
  CHECK(contains(refusal([&] { nn::narrow(x, 1, 3, 3); }), "narrow: axis 1 of [2, 5]"));
  CHECK(contains(refusal([&] { nn::mse_loss(zeros({2, 1}), zeros({2})); }), "[2, 1] and the target [2]"));
  CHECK(contains(refusal([&] { nn::cross_entropy(x, zeros({2})); }), "integer labels of [2]"));
  CHECK(contains(refusal([] { return nn::Dropout(1.5); }), "between 0 and 1"));
  CHECK(contains(refusal([] { return nn::Conv2d(3, 4, 1, {.groups = 2}); }), "2 groups"));
}

TEST_CASE("networks for tests/fixtures/read_back.py", "[.export]") {
  const Fixture fixture("networks");
  for (auto& [name, held] : networks()) {
    nn::Layer& network = held.get();
    const Array x = fixture.list(name + "/input")[0];
    network(x);  // moves the running statistics
    network.eval();
    REQUIRE_NOTHROW(nn::save(name + ".safetensors", network));
    save_npy(name + "_input.npy", x);
    save_npy(name + "_output.npy", network(x));
  }
}
