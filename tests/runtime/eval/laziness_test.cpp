// Long programs that never think about evaluation stay right, and bounded in compiles, work and memory.
#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// Counts from a device whose caches in memory are empty.
struct Counted {
  Counted() { reset_stats(); }
  static int64_t kernels() { return stats().compiles + stats().disk_hits; }
  int64_t peak() const { return stats().peak_bytes - before; }

  DeviceScope scope{detail::open_narrowed(current_device(), "")};
  int64_t before = stats().bytes_in_use;
};

Array plus_one_often(Array x, int times) {
  for (int k = 0; k < times; ++k) x = x + 1;
  return x;
}

void check_depth(int depth) {
  const Counted counted;
  plus_one_often(array({0}), depth);
  CHECK(plus_one_often(array({0}), depth).item<int>() == depth);
  const auto [value, grads] =
      value_and_grad([&](const Arrays& x) { return plus_one_often(x[0], depth); }, {array({0.0F})});
  CHECK(value.item<int>() == depth);
  CHECK(grads[0].item<float>() == 1);
  CHECK(counted.kernels() <= 16);
}

void add_uploads(int count, int64_t bytes, int64_t allowed_peak) {
  const Counted counted;
  const std::vector<float> values(static_cast<size_t>(bytes) / sizeof(float), 1);
  Array total = 0;
  for (int k = 0; k < count; ++k) total = total + array(values);
  CHECK(total(-1).item<int>() == count);
  CHECK(counted.peak() < allowed_peak);
}

}  // namespace

TEST_CASE("more arrays than a kernel has arguments are added up") {
  const DeviceScope scope(narrowed_device(GENERATE(as_it_is, least_gpu)));
  Array total = 0;
  for (int k = 0; k < 2000; ++k) total = total + array({1.0F, 1.0F});
  CHECK(total.to_vector<int>() == std::vector{2000, 2000});
}

TEST_CASE("a deep graph is dropped, read and differentiated") { check_depth(200'000); }
TEST_CASE("so is one of a million operations", "[large]") { check_depth(1'000'000); }

TEST_CASE("pending operations do not hoard memory") {
  const auto limit = memory_limit();
  set_memory_limit(64 << 20);
  CHECK_NOTHROW(add_uploads(500, 1 << 20, 64 << 20));
  set_memory_limit(limit);
}
TEST_CASE("nor do they with no limit set", "[large]") { add_uploads(500, 64 << 20, 2'000'000'000); }

TEST_CASE("a growing graph costs the same at each read") {
  const Counted counted;
  Array x = array({0, 0});
  const Array y = array({1, 2});
  for (int k = 1; k <= 500; ++k) {
    x = x + 1;
    REQUIRE((x + y).to_vector<int>() == std::vector{k + 1, k + 2});
  }
  CHECK(counted.kernels() <= 5);
  CHECK(stats().launches <= 500);
}

TEST_CASE("views of views do not multiply") {
  constexpr int side = 256, steps = 1000;
  std::vector<float> grid(side * side);
  for (int k = 0; k < side * side; ++k) grid[k] = static_cast<float>(k % 7);
  const Counted counted;
  Array u = array(grid, {side, side});
  const Index before = range(_, -2), inner = range(1, -1), after = range(2, _);
  for (int t = 0; t < steps; ++t) {
    u.at(inner, inner) = 0.25 * (u(before, inner) + u(after, inner) + u(inner, before) + u(inner, after));
  }
  const std::vector<float> found = u.to_vector<float>();
  CHECK(counted.kernels() <= 5);
  CHECK(stats().launches <= 2 * steps);
  CHECK(counted.peak() <= 8 * side * side * 4);

  std::vector<float> next = grid;
  for (int t = 0; t < steps; ++t, grid.swap(next)) {
    const float* from = grid.data();
    float* to = next.data();
    for (int row = side; row < side * (side - 1); row += side) {
      for (int k = row + 1; k < row + side - 1; ++k) {
        to[k] = 0.25F * (from[k - side] + from[k + side] + from[k - 1] + from[k + 1]);
      }
    }
  }
  CHECK(std::ranges::equal(found, grid));
}

TEST_CASE("a probe of each step sees that step") {
  constexpr int size = 1 << 16, steps = 100;
  const Counted counted;
  Array u = array(std::vector(size, 0));
  Arrays probes;
  std::vector<int> expected;
  for (int t = 1; t <= steps; ++t) {
    u.at(range(1, _)) = u(range(_, -1)) + t;
    probes.push_back(u(-1) * 2);
    expected.push_back(t * (t + 1));
  }
  CHECK(stack(probes).to_vector<int>() == expected);
  CHECK(counted.peak() <= 16 * 4 * size);
}

TEST_CASE("the gradient through many slices is one array") {
  constexpr int steps = 1000, width = 256;
  const Host x = tidy({steps, width}, f32);
  const Counted counted;
  const auto formula = [](const Arrays& a) {
    Array total = 0;
    for (int t = 0; t < steps; ++t) total = total + a[0](t) * a[0](t);
    return sum(total);
  };
  const Array grad = value_and_grad(formula, {upload(x)}).grads[0];
  CHECK(difference(grad, tabulated(x.shape, f32, [&](const Place& at) { return 2 * x[at]; })) == "");
  CHECK(counted.kernels() <= 5);
  CHECK(stats().launches <= steps / 10);
  CHECK(counted.peak() <= 4 * steps * width * 4);
}

TEST_CASE("numbers and sizes are arguments") {
  const char* narrowing = GENERATE(as_it_is, gpu_shapes);
  const DeviceScope scope(narrowed_device(narrowing));
  const Counted counted;
  const Array x = array({1.0F, 2.0F});
  int wrong = 0;
  for (int s = 0; s < 10'000; ++s) wrong += (x * s)(1).item<int>() == 2 * s ? 0 : 1;
  CHECK(counted.kernels() == 1);
  for (size_t length = 1; length <= 1000; ++length) {
    wrong += (array(std::vector(length * 7, 1.0F)) + 1).to_vector<float>() == std::vector(length * 7, 2.0F) ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(counted.kernels() <= 4);
}

TEST_CASE("a plan is never taken for that of another graph") {
  for (const DType dtype : {u8, i32, i64}) {
    CHECK((astype(array({3, 7}, dtype), f32) + 1).to_vector<float>() == std::vector{4.0F, 8.0F});
  }
  const Array a = array({1, 2, 3, 4}), b = array({10, 20, 30, 40});
  const auto read = [](const Array& x) { return x.to_vector<int>(); };
  // Which numbers are equal, which leaves are one buffer, and where a window starts.
  CHECK(read(a * 2 + a * 2) == std::vector{4, 8, 12, 16});
  CHECK(read(a * 2 + a * 3) == std::vector{5, 10, 15, 20});
  CHECK(read(a * 2 + b * 2) == std::vector{22, 44, 66, 88});
  for (int k = 0; k < 3; ++k) CHECK(read(a(range(k, k + 2)) - a(range(0, 2))) == std::vector{k, k});
  // Whether a buffer may be overwritten.
  CHECK(read(array({1, 2, 3, 4}) + 1) == read(a + 1));
  CHECK(read(a) == std::vector{1, 2, 3, 4});
}

TEST_CASE("the only owner's buffer is overwritten in place") {
  constexpr int64_t bytes = 256 << 20;
  const Counted counted;
  Array a = ones({bytes / 4});
  eval(a);
  a *= 3;
  eval(a);
  a.at(range(5, 10)) += 1;
  eval(a);
  CHECK(a(range(4, 6)).to_vector<int>() == std::vector{3, 4});
  CHECK(counted.peak() <= bytes + bytes / 100);
  a = {};
  CHECK(stats().bytes_in_use == counted.before);
}

TEST_CASE("but not while another part of the launch reads a slice of it") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  Array a = arange(12);
  eval(a);
  const Array negated = -a, steps = a(range(1, 12)) - a(range(0, 11));
  a = {};
  reset_stats();
  eval(negated, steps);
  CHECK(stats().launches == 1);
  CHECK(steps.to_vector<int>() == std::vector(11, 1));
  CHECK(negated(-1).item<int>() == -11);
}

TEST_CASE("a named temporary is stored only when it is computed again") {
  const Array x = upload(tidy({1 << 16}, f32));
  const Array named = x * 2;
  const int64_t before = stats().bytes_in_use;
  eval(named + 1);
  CHECK(stats().bytes_in_use == before);
  eval(named + 1);
  CHECK(stats().bytes_in_use == before + 4 * x.size());
}
