// Laziness costs no memory that an eager library would not need.
#include <future>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/room.hpp"

using namespace kiln;
using namespace kiln::test;

TEST_CASE("conjugate gradients that read only the residual run in a few vectors") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  constexpr int64_t size = 1 << 16, vectors = 40 * size * 4;
  const Room room(GENERATE_COPY(std::optional<int64_t>(), std::optional<int64_t>(vectors)));
  const Array diagonal = 1 + arange(size, f32) / 64;
  Array x = zeros({size}), r = ones({size}), p = r, squares = sum(r * r);
  for (int turn = 0; turn < 150; ++turn) {
    const Array ap = diagonal * p, a = squares / sum(p * ap);
    x += a * p;
    r -= a * ap;
    const Array before = std::exchange(squares, sum(r * r));
    p = r + squares / before * p;
    REQUIRE(squares.item<float>() > 0);
  }
  CHECK(max(abs(x * diagonal - 1)).item<float>() < 0.01);
  CHECK(room.peak() <= vectors);
}

TEST_CASE("a history of small values keeps none of the large ones behind them") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  constexpr int64_t size = 1 << 14, weights = 128 * size * 4;
  const Room room(GENERATE_COPY(std::optional<int64_t>(), std::optional<int64_t>(weights)));
  Array weight = filled({size}, 0);
  Arrays history;
  for (int step = 1; step <= 1200; ++step) {
    weight += 1;
    eval(weight);
    history.push_back(norm(weight));
  }
  CHECK(room.peak() <= weights);
  for (const int step : {1, 600, 1200})
    CHECK(std::abs(history[step - 1].item<float>() / 128 - static_cast<float>(step)) < 0.01);
}

TEST_CASE("nor does a history of probes") {
  const bool evaluated = GENERATE(false, true);
  const Room room(8 * mib);
  Array field = filled({256, 256}, 0);
  Arrays history;
  for (int step = 1; step <= 300; ++step) {
    eval(field += 1);
    history.push_back(field(step % 256, 4));
    if (evaluated) eval(history.back());
  }
  for (const int step : {1, 150, 300}) CHECK(history[step - 1].item<int>() == step);
}

TEST_CASE("assignments wait for the earlier readers of their array") {
  Array x = filled({256, 1024}, 0);
  const Array row = filled({1024}, 7);
  const Room room(4 * mib);
  Arrays totals;
  for (int k = 0; k < 40; ++k) {
    totals.push_back(sum(x));
    x.at(k) = row;
  }
  eval(totals);
  CHECK(totals[39].item<int>() == 39 * 7 * 1024);
}

TEST_CASE("a gradient keeps nothing that follows from stop_gradient") {
  const Room room;
  const auto loss = [](const Arrays& x) {
    Array y = stop_gradient(x[0]);
    for (int step = 0; step < 100; ++step) eval(y += 1);
    return sum(x[0] * y);
  };
  CHECK(value_and_grad(loss, {filled({1 << 16}, 1)}).grads[0](0).item<int>() == 101);
  CHECK(room.peak() <= 4 * mib);
}

TEST_CASE("pending values are evaluated before memory is refused") {
  const bool uploads = GENERATE(false, true);
  const Room room(10 * mib);
  Arrays large, totals;
  for (int k = 0; k < 8; ++k) large.push_back(filled({mib / 4}, static_cast<float>(k)));
  for (const Array& each : large) totals.push_back(sum(each));
  large.clear();
  const Array more = uploads ? filled({2 * mib}, 1) : ones({2 * mib});
  CHECK_NOTHROW(eval(more));
  CHECK(totals[3].item<int>() == 3 * mib / 4);
}

TEST_CASE("an array that grows by a row does not keep each of its sizes") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Room room;
  const Array row = filled({1, 1024}, 1);
  Array x = row;
  for (int k = 1; k < 300; ++k) x = concat({x, row * k});
  CHECK(x(_, 7).to_vector<int>()[299] == 299);
  CHECK(room.peak() <= 16 * mib);
}

TEST_CASE("a loop over chunks holds the scores of few, whatever its kind") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  constexpr int chunks = 100, rows = 256, depth = 8, columns = 1024;
  const Array points = filled({chunks, rows, depth}, 1), centres = filled({depth, columns}, 2);
  const auto best_of = [&](const Array& chunk) { return max(matmul(chunk, centres), 1); };
  const std::string_view kind = GENERATE("list", "total", "total, the other way", "scan");
  CAPTURE(kind);
  const Room room;
  Arrays list;
  Array total = zeros({rows});
  if (kind == "scan") {
    const auto body = [&](const Arrays&, const Arrays& chunk) { return ScanResult{{}, {best_of(chunk[0])}}; };
    total = sum(scan(body, {}, {points}).outputs[0], 0);
  }
  for (int k = 0; kind != "scan" && k < chunks; ++k) {
    if (kind == "list") list.push_back(best_of(points(k)));
    if (kind == "total") total = total + best_of(points(k));
    if (kind == "total, the other way") total = best_of(points(k)) + total;
  }
  if (kind == "list") total = sum(stack(list), 0);
  CHECK(total.to_vector<int>() == std::vector(rows, chunks * depth * 2));
  CHECK(room.peak() <= 24 * mib);
}

TEST_CASE("one kernel does not gather all of a loop's large results") {
  const Array x = filled({256, 1024}, 1);
  const Room room;
  Array total = zeros(x.shape());
  for (int k = 1; k <= 60; ++k) total = total + cumsum(x * k, 1);
  CHECK(total(0, 1).item<int>() == 60 * 61);
  CHECK(room.peak() <= 24 * mib);
}

TEST_CASE("reading one value does not store all its steps for another that is pending") {
  const Array weights = filled({256, 256}, 1.0F / 256);
  const Room room;
  Array state = filled({256, 256}, 1), total = zeros(state.shape());
  for (int step = 0; step < 200; ++step) {
    state = matmul(weights, state);
    total = total + state;
  }
  CHECK(sum(state).item<int>() == 256 * 256);
  CHECK(total(3, 4).item<int>() == 200);
  CHECK(room.peak() <= 24 * mib);
}

TEST_CASE("one thread's gradient holds none of another's arrays", "[threads]") {
  const Device device = narrowed_device(GENERATE(cpu_shapes, gpu_shapes));
  const DeviceScope scope(device);
  std::promise<void> inside, may_go_on;
  auto waiting = std::async(std::launch::async, [&] {
    const DeviceScope same(device);
    const auto loss = [&](const Arrays& x) {
      Array square = x[0] * x[0];
      eval(square);
      inside.set_value();
      may_go_on.get_future().wait();
      return square;
    };
    return value_and_grad(loss, {array(3.0, f32)}).grads[0].item<float>();
  });
  inside.get_future().wait();
  const Room room;
  Array weights = filled({1 << 16}, 1);
  for (int step = 0; step < 400; ++step) {
    weights = weights - 0.25 * value_and_grad([](const Arrays& w) { return sum(w[0] * w[0]); }, {weights}).grads[0];
    eval(weights);
  }
  CHECK(room.peak() <= 16 * mib);
  may_go_on.set_value();
  CHECK(waiting.get() == 6);
}

namespace {

int64_t launches_of_a_clipped_step(int count) {
  Arrays weights, grads;
  for (int k = 0; k < count; ++k) weights.push_back(filled({4}, 1)), grads.push_back(filled({4}, 2));
  nn::ParameterList net(std::move(weights));
  optim::Adam adam(net);
  reset_stats();
  optim::clip_grad_norm(grads, 1);
  adam.step(grads);
  const int64_t launches = stats().launches;
  CHECK(std::abs(net[count - 1](0).item<float>() - 0.999) < 1e-5);
  return launches;
}

}  // namespace

TEST_CASE("launches stay in proportion past the pending limit") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  set_pending_limit(2048);
  const int64_t few = launches_of_a_clipped_step(150), many = launches_of_a_clipped_step(1200);
  set_pending_limit(1 << 15);
  CHECK(many <= 12 * few);
}

TEST_CASE("so they do at the usual limit", "[large]") {
  const int64_t few = launches_of_a_clipped_step(3000), many = launches_of_a_clipped_step(6000);
  CHECK(many <= 5 * few / 2);
}
