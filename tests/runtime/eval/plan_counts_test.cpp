// Programs whose sizes or offsets change at each step make few plans, and few builds.
#include <functional>
#include <kiln/kiln.hpp>
#include <runtime/device/context.hpp>
#include <utility>

#include "../../support/catch.hpp"
#include "../../support/paper.hpp"

using namespace kiln;
using test::given;

namespace {

struct Counts {
  int64_t plans = 0, builds = 0;
};

Counts counted(int64_t first, int64_t last, const std::function<void(int64_t)>& step) {
  Counts counts;
  reset_stats();
  for (int64_t n = first; n <= last; ++n) {
    const int64_t compiles = stats().compiles;
    step(n);
    counts.builds += stats().compiles > compiles ? 1 : 0;
  }
  counts.plans = stats().plans;
  return counts;
}

void check_few(const Counts& counts, int64_t most = 12) {
  CHECK(counts.plans <= most);
  CHECK(counts.builds <= most);
  CHECK(counts.builds > 0);
}

Array lstm(const Array& inputs, const Array& input_weights, const Array& weights) {
  const auto step = [&](const Arrays& state, const Arrays& input) {
    const auto [i, f, o, g] = split<4>(matmul(input[0], input_weights) + matmul(state[0], weights), -1);
    const Array c = sigmoid(f) * state[1] + sigmoid(i) * tanh(g), h = sigmoid(o) * tanh(c);
    return ScanResult{{h, c}, {h}};
  };
  const Array start = zeros({inputs.shape()[1], weights.shape()[0]});
  return scan(step, {start, start}, {inputs}).outputs[0];
}

}  // namespace

TEST_CASE("a size that grows from 1 has its launches joined in the plans that last") {
  const detail::Target& target = detail::current_context().target();
  if (!target.gpu || !target.joins) return;  // of the stand-in's devices, all but the H100
  Arrays caches;
  for (int layer = 0; layer < 12; ++layer) caches.push_back(given({200, 64}));
  const Array start = given({1, 64});
  const auto step = [&](int64_t n) {
    Array x = start;
    for (const Array& cache : caches) {
      const Array seen = cache(range(0, n));
      x = matmul(softmax(matmul(x, transpose(seen))), seen);
    }
    eval(x);
  };
  check_few(counted(1, 127, step));
  CHECK(counted(128, 191, step).builds == 0);
  CHECK(stats().launches <= 2 * 64);
}

TEST_CASE("a decoder's growing cache") {
  const int64_t heads = 3, group = 3, width = heads * group * 64;
  const Array words = given({1000, width}, bf16), angles = given({1024, 32}, bf16);
  const Array wq = given({width, width}, bf16), wk = given({heads * 64, width}, bf16), wv = given(wk.shape(), bf16);
  Array keys = given({heads, 1024, 64}, bf16), values = given(keys.shape(), bf16), token = given({1}, i64);
  check_few(counted(0, 999, [&](int64_t n) {
    const Array x = nn::embedding(token, words), turn = angles(range(n, n + 1));
    const auto project = [&](const Array& w) { return reshape(nn::linear(x, w), {heads, -1, 64}); };
    const auto rotated = [&](const Array& y) {
      const auto [low, high] = split<2>(y, -1);
      return concat({low * cos(turn) - high * sin(turn), high * cos(turn) + low * sin(turn)}, -1);
    };
    keys.at(_, range(n, n + 1)) = rotated(project(wk));
    values.at(_, range(n, n + 1)) = project(wv);
    const Array scores = matmul(rotated(project(wq)), swapaxes(keys(_, range(0, n + 1)), -1, -2)) / 8;
    const Array mixed = matmul(softmax(scores), values(_, range(0, n + 1)));
    token = argmax(nn::linear(x + reshape(mixed, x.shape()), words), -1);
    eval(token, keys, values);
  }));
  CHECK(stats().copies == 0);
}

TEST_CASE("like steps whose shift, slice or size changes between evaluations") {
  const auto six_steps = [](Array a, const std::function<void(Array&)>& step) {
    for (int turn = 0; turn < 6; ++turn) step(a);
    eval(a);
  };
  const Array line = given({1000}), grid = given({300, 200});
  check_few(counted(1, 40, [&](int64_t n) { six_steps(line, [&](Array& a) { a = 0.5 * (a + roll(a, n)); }); }));
  check_few(counted(1, 40, [&](int64_t n) { six_steps(grid, [&](Array& a) { a = tanh(a), a.at(n) = 0; }); }));
  check_few(counted(1, 40, [&](int64_t n) {
    six_steps(given({1024 + n, 512}), [](Array& a) { a = sin(a), a.at(_, 0) = 0; });  // large, but no stencil
  }));
}

TEST_CASE("batch sizes of a training step") {
  nn::Sequential net{nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 100), nn::ReLU(), nn::Linear(100, 10)};
  optim::SGD sgd(net, {.lr = 0.03});
  eval(net.parameters());
  check_few(counted(1, 1000, [&](int64_t n) {
    const Array x = given({n, 784}), labels = given({n}, i64);
    sgd.step(nn::value_and_grad(net, [&] { return nn::cross_entropy(net(x), labels); }));
  }));
}

TEST_CASE("lengths of a scan, and of its gradient") {
  const Array input_weights = given({32, 256}), weights = given({64, 256});
  check_few(counted(1, 1000, [&](int64_t n) { eval(lstm(given({n, 8, 32}), input_weights, weights)); }));
  check_few(counted(1, 1000, [&](int64_t n) {
    const Array inputs = given({n, 8, 32});
    eval(value_and_grad([&](const Arrays& w) { return mean(lstm(inputs, w[0], w[1])); }, {input_weights, weights})
             .grads);
  }));
}

TEST_CASE("the shrinking block of Gaussian elimination") {
  Array a = given({1000, 1000});
  check_few(counted(0, 998,
                    [&](int64_t k) {
                      const Index rest = range(k + 1, _), own = range(k, k + 1);
                      a.at(rest, k) /= a(k, k);
                      a.at(rest, rest) -= a(rest, own) * a(own, rest);
                      eval(a);
                    }),
            8);
  CHECK(stats().copies == 0);
}

TEST_CASE("the rows of a tridiagonal solver") {
  const Array a = given({500, 512}), b = given(a.shape());
  Array c = given(a.shape()), d = given(a.shape());
  check_few(counted(1, 499,
                    [&](int64_t i) {
                      const Array pivot = b(i) - a(i) * c(i - 1);
                      c.at(i) /= pivot;
                      d.at(i) = (d(i) - a(i) * d(i - 1)) / pivot;
                      eval(c, d);
                    }),
            3);
  CHECK(stats().launches == 499);
}

TEST_CASE("sequence lengths in any order keep all the plans that they need") {
  const Array weights = given({768, 2304}, bf16);
  const auto attend = [&](int64_t turn) {
    const int64_t n = 1 + turn * 387 % 1000;
    const auto [q, k, v] = split<3>(swapaxes(reshape(matmul(given({n, 768}, bf16), weights), {n, 36, 64}), 0, 1), 0);
    eval(matmul(softmax(matmul(q, swapaxes(k, -1, -2))), v));
  };
  CHECK(counted(1, 400, attend).plans <= 80);
}

TEST_CASE("a plan for small values does not keep all of them alive once they have grown") {
  Arrays weights;
  for (int k = 0; k < 60; ++k) weights.push_back(given({8, 256}));
  for (const int64_t rows : {17, 18, 19, 700}) {
    const Array x = given({rows, 8});
    Arrays largest;
    for (const Array& w : weights) largest.push_back(max(sort(matmul(x, w), 1), 0));
    const Array all = stack(std::exchange(largest, {}));
    reset_stats();
    const int64_t before = stats().peak_bytes;
    eval(all);
    CHECK(stats().peak_bytes - before < 32 << 20);
  }
}

TEST_CASE("long rows of changing length") {
  const auto step = [](int64_t n) { eval(logsumexp(given({32, 100000 + 37 * n}), 1)); };
  CHECK(counted(0, 119, step).plans <= 20);
}

TEST_CASE("the verdict names the size that keeps a program planning") {
  // A scan's kernel is written for the sizes of its body.
  const Array input_weights = given({8, 64}), weights = given({16, 64});
  profiler::start();
  for (int64_t batch = 2; batch <= 7; ++batch) eval(lstm(given({50, batch, 8}), input_weights, weights));
  Profile profile = profiler::stop();
  CHECK(profile.last_change == "axis 1 of an input, [50, 7, 8], had the size 6 before");

  for (Profile::Stage& stage : profile.stages) stage.time = stage.name == "fuse" ? 1000 : 0;
  const Verdict said = verdict(profile);
  CHECK(said.bound == Verdict::Bound::planning);
  CHECK(said.text.find("6 graphs were planned. Of the last, " + profile.last_change) != std::string::npos);
}
