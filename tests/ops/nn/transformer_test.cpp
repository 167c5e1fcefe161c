// The layers of published models, against what tests/fixtures/write_transformers.py recorded; and loading such a model.
#include <numeric>

#include "../../support/layer_cases.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Names = std::vector<std::string>;

template <class Call>
std::string refusal(Call call) {
  return message_of<Error>(call);
}

struct Classifier : nn::Module {
  nn::ModuleList<nn::Linear> layers{2, [] { return nn::Linear(1, 1, {.bias = false}); }};
  Array head = array({-1.0F});
  nn::Members members() override { return {{"layers", layers}, {"head", head}}; }
};

/// A Classifier's body, as another program names it.
nn::StateDict published() {
  return {{"body.h.0.gamma", array({2.0F}, {1, 1})},
          {"body.h.1.gamma", array({3.0F}, {1, 1})},
          {"body.pooler", array({4.0F})},
          {"other.head", array({5.0F})}};
}

}  // namespace

TEST_CASE("attention agrees with PyTorch, with shared heads and with queries that see no key") {
  const Fixture fixture("attention");
  check_function(fixture, "masked", [](const Arrays& x) {
    return Arrays{nn::scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3]})};
  });
  check_function(fixture, "causal", [](const Arrays& x) {
    return Arrays{nn::scaled_dot_product_attention(x[0], x[1], x[2], {.mask = x[3], .causal = true, .scale = 0.3})};
  });
}

TEST_CASE("attention at the edges") {
  using nn::scaled_dot_product_attention;
  const Array v = array({2.0F, 4.0F}, {2, 1});
  const Array more_queries = scaled_dot_product_attention(ones({3, 4}), ones({2, 4}), v, {.causal = true});
  CHECK(more_queries.to_vector<float>() == std::vector{0.0F, 2.0F, 3.0F});

  const Array no_keys =
      scaled_dot_product_attention(ones({4, 2, 4}), ones({2, 0, 4}), ones({2, 0, 1}), {.causal = true});
  check_like({no_keys}, {zeros({4, 2, 1})});
  CHECK(scaled_dot_product_attention(ones({0, 4, 2, 4}), ones({1, 3, 4}), ones({1, 3, 5})).shape() ==
        Shape{0, 4, 2, 5});

  const Array large = full({2, 4}, 300, f16);  // its products are beyond f16
  check_like({scaled_dot_product_attention(large, large, astype(v, f16))}, {full({2, 1}, 3, f16)});

  random::seed(1);
  const auto dropped = scaled_dot_product_attention(ones({200, 4}), ones({2, 4}), v, {.dropout = 0.5}).to_vector<int>();
  for (const int sum : {0, 2, 4, 6}) CHECK(std::abs(std::ranges::count(dropped, sum) - 50) < 25);
}

TEST_CASE("transformer layers agree with PyTorch") {
  const Fixture fixture("attention");
  nn::MultiheadAttention cross(6, 2, {.kdim = 4, .vdim = 5});
  check_case(fixture, "cross", cross, [&](const Arrays& x) {
    const nn::AttentionMasks masks{.key_padding_mask = x[3], .attn_mask = x[4]};
    return Arrays{cross(x[0], x[1], x[2], masks), cross.weights(x[0], x[1], masks)};
  });
  nn::TransformerEncoderLayer encoder(6, 2, {.dim_feedforward = 5, .dropout = 0, .batch_first = true});
  check_case(fixture, "encoder", encoder,
             [&](const Arrays& x) { return Arrays{encoder(x[0], {.key_padding_mask = x[1]})}; });

  nn::TransformerEncoderLayer decoder(
      6, 2, {.dim_feedforward = 5, .activation = nn::GELU(), .norm_first = true, .bias = false});
  decoder.eval();
  decoder.load_state_dict(fixture.under("decoder/before"));
  check_like({decoder(fixture.list("decoder/input")[0], {.is_causal = true})}, fixture.list("decoder/output"));
}

TEST_CASE("the other layers of published models agree with PyTorch") {
  const Fixture fixture("attention");
  check_function(fixture, "rotary", [](const Arrays& x) {
    return Arrays{nn::rotary_embedding(x[0], x[1], nn::rotary_frequencies(8, 100)),
                  nn::rotary_embedding(x[0], x[1], nn::rotary_frequencies(4), {.interleaved = true})};
  });
  check_layer(fixture, "rms_norm", nn::RMSNorm(Shape{3, 4}));
  check_layer(fixture, "group_norm", nn::GroupNorm(2, 6));
  check_layer(fixture, "silu", nn::SiLU());
  check_layer(fixture, "conv1d", nn::Conv1d(4, 6, 3, {.stride = 2, .padding = 1, .dilation = 2, .groups = 2}));
  check_layer(fixture, "conv_transpose2d",
              nn::ConvTranspose2d(4, 6, {3, 2}, {.stride = 2, .padding = 1, .output_padding = {1, 0}, .groups = 2}));

  const Array extremes = array({3e30F, 3e30F, -3e-30F, 3e-30F}, {2, 2});
  check_like({nn::rms_norm(extremes, {2}, {}, 0)}, {array({1.0F, 1.0F, -1.0F, 1.0F}, {2, 2})});
  CHECK(nn::group_norm(zeros({0, 6, 3}), 2).shape() == Shape{0, 6, 3});
}

TEST_CASE("a 16-bit convolution adds its bias before it rounds") {
  nn::Conv1d along(2, 1, 1);
  nn::ConvTranspose2d back(2, 1, 1);
  along.set_parameters({full({1, 2, 1}, 40000, f16), full({1}, -40000, f16)});
  back.set_parameters({full({2, 1, 1, 1}, 40000, f16), full({1}, -40000, f16)});
  check_like({along(ones({2, 1}, f16)), back(ones({2, 1, 1}, f16))},
             {full({1, 1}, 40000, f16), full({1, 1, 1}, 40000, f16)});
}

TEST_CASE("a cache appends in place, and throws when it is full") {
  const auto row = [](float value) { return array({value, -value}, {2, 1, 1}); };
  nn::KVCache cache(100'000);
  const auto append = [&](nn::KVCache& to, float value) {
    const auto [keys, values] = to.append(row(value), row(2 * value));
    return (keys + values).to_vector<int>();
  };
  append(cache, 1);
  reset_stats();
  CHECK(append(cache, 2) == std::vector{3, 6, -3, -6});
  CHECK(stats().peak_bytes - stats().bytes_in_use < 100'000);

  nn::KVCache fork = cache;
  fork.truncate(1);
  CHECK(append(fork, 5) == std::vector{3, 15, -3, -15});

  const Array many = zeros({2, 99'999, 1});
  CHECK(contains(message_of<ShapeError>([&] { cache.append(many, many); }),
                 "it is full: it holds 2 of its 100000 positions, and cannot take 99999 more"));
  CHECK(contains(refusal([&] { cache.append(row(1), zeros({1, 1, 1})); }), "values must be [2, 1, 1]"));
  CHECK_THROWS_AS(cache.append(row(1), zeros({2, 1, 1}, f16)), TypeError);
  CHECK_THROWS_AS(cache.truncate(3), ShapeError);
  CHECK(append(cache, 3) == std::vector{3, 6, 9, -3, -6, -9});
}

TEST_CASE("samples follow the temperature, then top-k, then top-p") {
  constexpr int draws = 10'000;
  std::vector<float> rows;
  for (int i = 0; i < draws; ++i) rows.insert(rows.end(), {std::log(2.F), std::log(4.F), -INFINITY, 0, std::log(3.F)});
  const Array logits = array(rows, {draws, 5});
  const auto check_odds = [&](const nn::SampleOptions& options, const std::vector<double>& odds) {
    const auto drawn = nn::sample(logits, options).to_vector<size_t>();
    for (size_t i = 0; i < odds.size(); ++i) {
      const double share = odds[i] / std::accumulate(odds.begin(), odds.end(), 0.0);
      CAPTURE(odds, i);
      CHECK(std::abs(std::ranges::count(drawn, i) - share * draws) <= 4 * std::sqrt(draws * share * (1 - share)));
    }
  };
  random::seed(1);
  check_odds({}, {2, 4, 0, 1, 3});
  check_odds({.temperature = 0.5, .top_k = 9}, {4, 16, 0, 1, 9});
  check_odds({.temperature = 0}, {0, 1, 0, 0, 0});
  check_odds({.temperature = 1e-30}, {0, 1, 0, 0, 0});
  check_odds({.top_k = 3}, {2, 4, 0, 0, 3});
  check_odds({.top_p = 0.75}, {2, 4, 0, 0, 3});
  check_odds({.top_k = 3, .top_p = 0.75}, {0, 4, 0, 0, 3});
  check_odds({.temperature = 0.5, .top_p = 0.75}, {0, 16, 0, 0, 9});
  check_odds({.top_p = 1e-9}, {0, 1, 0, 0, 0});
  CHECK(nn::sample(zeros({5}), {.top_k = 2}).shape() == Shape{});
}

TEST_CASE("a load takes a prefix and a renaming, and lists what does not match") {
  const Folder folder;
  save_safetensors(folder / "model", published());
  const bool from_file = GENERATE(true, false);
  Classifier net;
  const auto load = [&](const nn::LoadOptions& options) {
    return from_file ? nn::load(folder / "model", net, options) : net.load_state_dict(published(), options);
  };
  const nn::Renaming rename = nn::replacing({{"h.", "layers."}, {"gamma", "weight"}});

  const nn::StateDict before = net.state_dict();
  const std::string all = refusal([&] { load({.prefix = "body."}); });
  for (const char* line : {R"("head" of shape [1] is missing)", R"("layers.1.weight" of shape [1, 1] is missing)",
                           R"("h.0.gamma" is not expected)", R"("pooler" is not expected)"})
    CHECK(contains(all, line));
  CHECK(!contains(all, "other"));
  CHECK(contains(refusal([&] { load({.strict = false, .prefix = "bdy."}); }), R"(under the prefix "bdy.")"));
  CHECK(contains(refusal([&] { load({.rename = [](const std::string&) { return "head"; }}); }),
                 R"(makes "head" of both "body.h.0.gamma" and "body.h.1.gamma")"));
  CHECK(contains(refusal([&] {
                   load({.strict = false, .rename = nn::replacing({{"body.h.0.gamma", "head"}})});
                 }),
                 R"("head" has the shape [1, 1], but must have [1])"));
  CHECK(same_values(net.state_dict(), before));

  const auto [missing, unexpected] = load({.strict = false, .prefix = "body.", .rename = rename});
  CHECK(missing == Names{"head"});
  CHECK(unexpected == Names{"pooler"});
  check_like(net.parameters(), {array({2.0F}, {1, 1}), array({3.0F}, {1, 1}), array({-1.0F})});

  const auto only_head = [](const std::string& name) { return name == "other.head" ? "head" : ""; };
  CHECK(load({.strict = false, .rename = only_head}).unexpected_keys.empty());
  CHECK(net.head.item<float>() == 5);
}

TEST_CASE("the weights of a checkpoint load by their prefix") {
  const Folder folder;
  Classifier trained, net;
  optim::save_checkpoint(folder / "run", optim::SGD(trained));
  nn::load(folder / "run", net, {.prefix = "model."});
  CHECK(same_values(net.state_dict(), trained.state_dict()));
}

TEST_CASE("a name that a file lacks comes with the nearest that it has") {
  const Folder folder;
  save_safetensors(folder / "model", published());
  const auto arrays = load_safetensors(folder / "model");
  CHECK(contains(refusal([&] { arrays.at("body.h.1.gama"); }),
                 R"(no array "body.h.1.gama". The nearest names are "body.h.1.gamma", "body.h.0.gamma", )"));
  CHECK(contains(refusal([&] { arrays.at("transformer.body.pooler"); }), R"(are "body.pooler", )"));
  CHECK(contains(refusal([&] { load_safetensors(folder / "model", {"head"}); }), R"(are "other.head", )"));
  CHECK(refusal([] { nn::StateDict().at("x"); }) == R"(at: there is no array "x")");
}

TEST_CASE("a list makes each module anew, and holds it by value") {
  Classifier net, copy = net;
  CHECK(net.layers[0].weight.item<float>() != net.layers[1].weight.item<float>());
  for (nn::Linear& layer : copy.layers) layer.weight = array({7.0F}, {1, 1});
  copy.eval();
  CHECK(net.layers[1].weight.item<float>() != 7);
  CHECK((net.layers[1].training() && !copy.layers[1].training()));
  CHECK(contains(refusal([&] { net.layers[2]; }), "no module 2 among 2"));
  CHECK(nn::ModuleList{nn::Linear(1, 2), nn::Linear(2, 3)}.state_dict().at("1.bias").size() == 3);
}

TEST_CASE("a wrong input to a transformer names the shapes and the cause") {
  const Array q = zeros({4, 3, 8}), k = zeros({2, 5, 8}), x = zeros({3, 2, 6});
  const auto attend = [&](const Array& keys, const Array& values, const nn::AttentionOptions& options = {}) {
    return refusal([&] { nn::scaled_dot_product_attention(q, keys, values, options); });
  };
  CHECK(contains(attend(zeros({3, 5, 8}), zeros({3, 5, 8})),
                 "the keys [3, 5, 8] and the values [3, 5, 8]: 4 heads cannot share 3"));
  CHECK(contains(attend(zeros({2, 5, 7}), k), "differ in their features"));
  CHECK(contains(attend(k, zeros({2, 4, 8})), "differ in length"));
  CHECK(contains(attend(k, k, {.mask = zeros({5, 3})}), "the mask [5, 3] does not broadcast to the scores [4, 3, 5]"));
  CHECK(contains(attend(k, k, {.mask = ones({3, 5}, i32)}), "mask != 0"));

  const nn::MultiheadAttention attention(6, 2);
  CHECK(contains(refusal([&] { attention(x, q, x); }), "the key must be [length, batch, 6]"));
  CHECK(contains(refusal([&] { attention(x, zeros({3, 1, 6}), x); }), "differ in their batch"));
  CHECK(contains(refusal([&] {
                   attention(x, x, x, {.key_padding_mask = zeros({3, 2})});
                 }),
                 "must be [2, 3], not [3, 2]"));
  CHECK(contains(refusal([] { return nn::MultiheadAttention(6, 4); }), "6 features among 4 heads"));
  CHECK(contains(refusal([&] { nn::rotary_embedding(q, arange(4), nn::rotary_frequencies(8)); }), "positions [4]"));
  CHECK(contains(refusal([&] { nn::RMSNorm(4)(x); }), "rms_norm: the input [3, 2, 6] does not end in [4]"));
  CHECK(contains(refusal([&] { nn::GroupNorm(2, 4)(x); }), "group_norm: the weight has the shape [4]"));
  CHECK(contains(refusal([&] { nn::sample(x, {.top_k = 0}); }), "top_k"));
  CHECK(contains(refusal([&] { nn::sample(x, {.temperature = NAN}); }), "temperature"));
}
