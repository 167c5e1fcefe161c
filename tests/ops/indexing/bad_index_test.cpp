// A bad index spoils what is computed from it, for good, and nothing else.
#include <future>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/forms.hpp"
#include "../../support/runtime.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

using Floats = std::vector<float>;

std::string complaint(const Array& array) {
  return message_of<ShapeError>([&] { array.to_vector<float>(); });
}

bool names(const std::string& message, const std::string& op, int64_t index, int64_t bound) {
  UNSCOPED_INFO(message);
  return message.starts_with(fmt::format("{}: index {} is out of range for an axis of size {}.", op, index, bound));
}

Array tens() { return array({10.0F, 11.0F, 12.0F}); }

/// Leaves no news of a bad index for the next test's sync().
struct Shapes {
  explicit Shapes(const char* narrowing) : scope(narrowed_device(narrowing)) {}
  ~Shapes() { message_of<ShapeError>(kiln::sync); }
  DeviceScope scope;
};

}  // namespace

TEST_CASE("each read of a spoilt array throws, and no other thread's", "[threads]") {
  const Shapes shapes(GENERATE(cpu_shapes, gpu_shapes));
  const Array sound = tens(), bad = take(sound, array({1, 99}), 0);
  eval(bad);
  CHECK(std::async(std::launch::async, [&] { return complaint(sound); }).get() == "");
  for (int read = 0; read < 2; ++read) CHECK(names(complaint(bad), "take", 99, 3));
  CHECK(names(complaint(bad(0)), "take", 99, 3));
  CHECK(sound.to_vector<float>() == Floats{10, 11, 12});
  CHECK_NOTHROW(kiln::sync());
}

TEST_CASE("sync() tells of a bad index once, and the array stays spoilt") {
  const Shapes shapes(cpu_shapes);
  const Array bad = take(tens(), array({1, -4}), 0);
  eval(bad);
  CHECK(complaint(take(tens(), array({1, -3}), 0)) == "");
  CHECK(names(message_of<ShapeError>(kiln::sync), "take", -4, 3));
  CHECK_NOTHROW(kiln::sync());
  CHECK(names(complaint(bad), "take", -4, 3));
}

TEST_CASE("a read of one spoilt array does not hide another from sync()") {
  const Shapes shapes(cpu_shapes);
  const Array first = take(tens(), array({1, 4}), 0), second = take(tens(), array({1, 5}), 0);
  eval(first, second);
  CHECK(names(complaint(first), "take", 4, 3));
  CHECK(names(message_of<ShapeError>(kiln::sync), "take", 5, 3));
}

TEST_CASE("arrays that share a launch do not share an error") {
  const Shapes shapes(GENERATE(cpu_shapes, gpu_shapes));
  const Array x = tens(), bad = take(x, array({1, 3}), 0), good = take(x, array({1, 2}), 0), twice = x * 2;
  reset_stats();
  eval(bad, good, twice);
  CHECK(stats().launches == 1);
  const Array worse = bad + good, fine = good + good;
  eval(worse, fine);
  CHECK(twice.to_vector<float>() == Floats{20, 22, 24});
  CHECK(fine.to_vector<float>() == Floats{22, 24});
  CHECK(names(complaint(worse), "take", 3, 3));
}

TEST_CASE("an error follows its array through updates in place, and leaves the memory behind") {
  const Shapes shapes(cpu_shapes);
  Array x = take(tens(), array({7, 0}), 0), y = take(tens(), array({2, 0}), 0);
  for (int step = 0; step < 3000; ++step) {
    x += 1, y += 1;
    eval(x), eval(y);
  }
  CHECK(names(complaint(x), "take", 7, 3));
  x = {};
  CHECK((y + 1).to_vector<float>() == Floats{3013, 3011});
}

TEST_CASE("one bad index among thousands of checks is found") {
  const Shapes shapes(cpu_shapes);
  const Array x = tens(), good = array({1, 2}), bad = array({1, 5});
  Arrays results;
  for (int step = 0; step < 5000; ++step) eval(results.emplace_back(take(x, step == 4200 ? bad : good, 0)));
  CHECK(std::ranges::count_if(results, [](const Array& result) { return !complaint(result).empty(); }) == 1);
  CHECK(names(complaint(results[4200]), "take", 5, 3));
}

TEST_CASE("the message names the operation, the index and the bound") {
  const Shapes shapes(GENERATE(cpu_shapes, gpu_shapes));
  const Array x = tens(), grid = zeros({3, 5}), bad = array({1, 8});
  CHECK(names(complaint(x(bad)), "subscript", 8, 3));
  CHECK(names(complaint(grid(array({1, 2}), bad)), "subscript", 8, 5));
  CHECK(names(complaint(take_along_axis(x, bad)), "take_along_axis", 8, 3));
  CHECK(names(complaint(one_hot(bad, 4)), "one_hot", 8, 4));
  CHECK(names(complaint(scatter(x, bad, 1)), "scatter", 8, 3));
  CHECK(names(complaint(nn::embedding(bad, grid)), "embedding", 8, 3));
  CHECK(names(complaint(nn::cross_entropy(grid, array({0, -2, 1}))), "cross_entropy", -2, 5));
  Array written = x;
  written.at(bad) = 1;
  CHECK(names(complaint(written), "assignment", 8, 3));

  std::vector<int> many(200, 1);
  many[77] = -9;
  CHECK(names(complaint(take(x, array(many), 0)), "take", -9, 3));
  CHECK(names(complaint(index_add(x, array(many), 1)), "index_add", -9, 3));
}

TEST_CASE("a loop is spoilt from the step with the bad index on") {
  const Shapes shapes(GENERATE(cpu_shapes, gpu_shapes));
  std::vector<int> tokens(24, 1);
  tokens[15] = 6;
  const Array table = array(Floats(24, 1), {3, 8}), weights = array(Floats(64, 0), {8, 8}),
              all = array(tokens, {12, 2});
  const auto next = [&](const Array& state, const Array& now) { return matmul(state, weights) + take(table, now, 0); };

  Arrays states{array(Floats(16, 0), {2, 8})};
  for (int t = 0; t < 12; ++t) states.push_back(next(states.back(), all(t)));
  CHECK(forms_for(states).changed_by("reroll"));
  eval(states);
  for (size_t t = 1; t <= 12; ++t) CHECK(complaint(states[t]).empty() == (t <= 7));

  const auto body = [&](const Arrays& carry, const Arrays& now) { return ScanResult{{next(carry[0], now[0])}, {}}; };
  CHECK(names(complaint(scan(body, {states[0]}, {all}).carry[0]), "take", 6, 3));
}

TEST_CASE("a spoilt model is never saved over a sound file") {
  const Shapes shapes(GENERATE(cpu_shapes, gpu_shapes));
  const ScratchFolder folder;
  const auto file = folder.path / "model.safetensors";
  nn::Linear net(2, 3);
  optim::SGD sgd(net);
  const auto train = [&](int label) {
    sgd.step(nn::value_and_grad(net, [&] { return nn::cross_entropy(net(ones({1, 2})), array({label})); }));
  };
  train(1);
  nn::save(file, net);
  const std::string sound = contents_of(file);
  for (const int label : {3, 1, 1}) train(label);
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK(names(message_of<ShapeError>([&] { nn::save(file, net); }), "cross_entropy", 3, 3));
    CHECK_THROWS_AS(optim::save_checkpoint(file, sgd), ShapeError);
    CHECK_THROWS_AS(save_npy(file, net.weight), ShapeError);
  }
  CHECK(contents_of(file) == sound);
  nn::load(file, net);
  train(1);
  CHECK(complaint(net.weight) == "");
}
