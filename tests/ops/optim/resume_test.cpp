// Loading modules and checkpoints: whole or not at all, in the memory that they have, and never with a number changed.
#include <limits>
#include <optional>

#include "../../support/fixtures.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

struct MemoryLimit {
  explicit MemoryLimit(int64_t bytes) { set_memory_limit(bytes); }
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;
  ~MemoryLimit() { set_memory_limit(before); }
  std::optional<int64_t> before = memory_limit();
};

Array stored(int64_t size, float value) { return array(std::vector(static_cast<size_t>(size), value)); }

Arrays pieces(int count, int64_t floats, float value) {
  Arrays all(static_cast<size_t>(count));
  for (Array& piece : all) piece = stored(floats / count, value);
  return all;
}

struct Run {
  Run(int count, int64_t floats) : net(pieces(count, floats, 1)), count(count), floats(floats) {}
  void step() { adam.step(pieces(count, floats, 0.5F)); }

  nn::ParameterList net;
  optim::Adam adam{net, {.lr = 0.125}};
  int count;
  int64_t floats;
};

std::string saved(const Folder& folder, const optim::Optimizer& optimizer) {
  optim::save_checkpoint(folder / "now", optimizer);
  return folder.read("now");
}

}  // namespace

TEST_CASE("training resumes in the memory that it trained in") {
  const int count = GENERATE(1, 4);
  constexpr int64_t floats = 1 << 18;
  const Folder folder;
  const MemoryLimit limit(stats().bytes_in_use + 4 * (4 * floats) + (64 << 10));  // with gradients and two moments
  {
    Run first(count, floats);
    optim::save_checkpoint(folder / "start", first.adam);
    first.step();
    optim::save_checkpoint(folder / "stop", first.adam);
  }
  Run second(count, floats);
  for (const char* file : {"stop", "stop", "start"}) {
    optim::load_checkpoint(folder / file, second.adam);
    CHECK((saved(folder, second.adam) == folder.read(file)));
    second.step();
  }
  CHECK((saved(folder, second.adam) == folder.read("stop")));
}

TEST_CASE("a module loads in its own memory, and leaves other holders their values") {
  const Folder folder;
  nn::save(folder / "twos", nn::ParameterList(pieces(2, 1 << 16, 2)));
  nn::ParameterList net(pieces(2, 1 << 16, 1));
  const Array kept = net[0], pending = net[1] + 4;
  nn::load(folder / "twos", net);
  CHECK(kept.to_vector<float>()[0] == 1);
  CHECK(pending.to_vector<float>()[0] == 5);

  reset_stats();
  const int64_t in_use = stats().bytes_in_use;
  nn::load(folder / "twos", net);
  CHECK(stats().peak_bytes <= in_use + 1024);
  CHECK(net[1].to_vector<float>() == std::vector(1 << 15, 2.0F));
}

TEST_CASE("a load that fails changes nothing") {
  const Folder folder;
  Run run(2, 1 << 14);
  run.step();
  optim::save_checkpoint(folder / "old", run.adam);
  run.step();
  const std::string before = saved(folder, run.adam);

  SECTION("for a value in the last array") {
    auto arrays = load_safetensors(folder / "old");
    if (!current_device().features().f64) return skip("the device has no f64");
    arrays.at("optimizer.state.1.exp_avg_sq") = array(std::vector(1 << 13, 1e300));
    save_safetensors(folder / "bad", arrays, load_safetensors_metadata(folder / "old"));
    CHECK(contains(message_of<FileError>([&] { optim::load_checkpoint(folder / "bad", run.adam); }), "1e+300"));
  }
  SECTION("for a file that is cut short") {
    const std::string whole = folder.read("old");
    CHECK_THROWS_AS(optim::load_checkpoint(folder.write("bad", whole.substr(0, whole.size() - 1)), run.adam),
                    FileError);
  }
  SECTION("for lack of room beside arrays that others hold") {
    const Arrays held = run.net.parameters();
    const MemoryLimit limit(stats().bytes_in_use + (48 << 10));
    CHECK_THROWS_AS(optim::load_checkpoint(folder / "old", run.adam), OutOfMemory);
  }
  CHECK((saved(folder, run.adam) == before));
}

TEST_CASE("a load under a limit that is already passed changes nothing") {
  const Folder folder;
  nn::save(folder / "twos", nn::ParameterList(pieces(2, 1 << 14, 2)));
  nn::ParameterList net(pieces(2, 1 << 14, 1));
  {
    const MemoryLimit limit(40 << 10);
    CHECK_THROWS_AS(nn::load(folder / "twos", net), OutOfMemory);
  }
  for (const Array& parameter : net.parameters()) CHECK(parameter.to_vector<float>()[0] == 1);
}

TEST_CASE("a checkpoint of another rule is refused by name") {
  using namespace optim;
  const Folder folder;
  nn::ParameterList net({array({1.0F})});
  const auto refusal = [&](const Optimizer& from, Optimizer&& into) {
    save_checkpoint(folder / "run", from);
    return message_of<FileError>([&] { load_checkpoint(folder / "run", into); });
  };
  Adam adam(net);
  adam.step({array({1.0F})});
  CHECK(contains(refusal(adam, AdamW(net)), "its rule is Adam, and the optimiser's is AdamW"));
  CHECK(contains(refusal(adam, SGD(net)), "its rule is Adam, and the optimiser's is SGD"));
  CHECK(contains(refusal(adam, Adam(net, {.beta1 = 0.8, .eps = 1e-6})),
                 "its beta1 is 0.9, and the optimiser's is 0.8; its eps is 1e-08"));
  CHECK(contains(refusal(AdamW(net), AdamW(net, {.weight_decay = 0.1})), "weight_decay is 0.01"));
  CHECK(contains(refusal(SGD(net, {.momentum = 0.9}), SGD(net, {.momentum = 0.9, .nesterov = true})), "nesterov"));
  CHECK(contains(refusal(RMSprop(net), RMSprop(net, {.alpha = 0.9})), "alpha"));
  CHECK(contains(refusal(Adagrad(net), Adagrad(net, {.lr_decay = 0.1})), "lr_decay"));

  Adam other_rate(net, {.lr = 0.5});
  save_checkpoint(folder / "run", adam, load_safetensors_metadata(folder / "run"));
  CHECK(load_checkpoint(folder / "run", other_rate).empty());
  CHECK(other_rate.lr == adam.lr);
}

TEST_CASE("a rule with no arrays resumes at its step") {
  struct Counting : optim::Optimizer {
    explicit Counting(nn::Module& module) : Optimizer(module, 1, {}) {}
    void update(Array& p, Array /*grad*/, std::span<Array> /*slots*/, int64_t t) const override { p = full({1}, t); }
  };
  const Folder folder;
  nn::ParameterList net({array({0.0F})});
  Counting first(net), second(net);
  for (int step = 0; step < 2; ++step) first.step({net[0]});
  optim::save_checkpoint(folder / "run", first);
  optim::load_checkpoint(folder / "run", second);
  second.step({net[0]});
  CHECK(net[0].item<float>() == 3);
}

TEST_CASE("a load refuses a number that the module's dtype cannot hold") {
  const Folder folder;
  const auto refusal = [&](const Array& value, DType dtype) {
    nn::ParameterList net({array({1}, f16), array({1}, dtype)});
    const nn::StateDict before = net.state_dict(), state{{"0", array({2.0F})}, {"1", value}};
    save_safetensors(folder / "wide", state);
    CHECK_THROWS_AS(net.load_state_dict(state), TypeError);
    std::string message = message_of<FileError>([&] { nn::load(folder / "wide", net); });
    CHECK(same_values(net.state_dict(), before));
    return message;
  };
  CHECK(contains(refusal(array({1e5F}), f16), R"("1" has the value 100000, which f16 cannot hold)"));
  CHECK(contains(refusal(array({-65520.0F}), f16), "-65520"));
  CHECK(contains(refusal(array({1e5F}, bf16), f16), "f16 cannot hold"));
  CHECK(contains(refusal(array({std::numeric_limits<float>::max()}), bf16), "bf16 cannot hold"));
  CHECK(contains(refusal(array({int64_t{6'000'000'000}}), i32), "6000000000"));
  CHECK(contains(refusal(array({-1}), u64), "-1"));
  CHECK(contains(refusal(array({std::numeric_limits<uint64_t>::max()}), i64), "i64 cannot hold"));

  constexpr float infinity = std::numeric_limits<float>::infinity();
  nn::ParameterList net({zeros({3}, f16), zeros({2}, i8)});
  save_safetensors(folder / "fits", {{"0", array({65519.0F, -infinity, 1e-20F})}, {"1", array({-128, 127})}});
  nn::load(folder / "fits", net);
  CHECK(net[0].to_vector<float>() == std::vector{65504.0F, -infinity, 0.0F});
  CHECK(net[1].to_vector<int>() == std::vector{-128, 127});
}

TEST_CASE("a module loads from shards, by their index or their folder") {
  const Folder folder;
  save_safetensors(folder / "model-00001-of-00002.safetensors", {{"weight", array({2.0F}, {1, 1})}});
  save_safetensors(folder / "model-00002-of-00002.safetensors", {{"bias", array({3.0F}, bf16)}});
  const auto index = folder.write("model.safetensors.index.json", R"({"weight_map": {
      "weight": "model-00001-of-00002.safetensors", "bias": "model-00002-of-00002.safetensors"}})");
  for (const auto& path : {index, folder.path}) {
    nn::Linear layer(1, 1);
    nn::load(path, layer);
    check_like(layer.parameters(), {array({2.0F}, {1, 1}), array({3.0F})});
  }

  std::filesystem::remove(folder / "model-00002-of-00002.safetensors");
  nn::Linear layer(1, 1);
  const nn::StateDict before = layer.state_dict();
  CHECK(contains(message_of<FileError>([&] { nn::load(index, layer); }), "00002-of-00002"));
  CHECK(same_values(layer.state_dict(), before));
}
