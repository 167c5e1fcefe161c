// Reductions against the host, over the shapes that choose between the kernels.
#include <fmt/ranges.h>

#include <array>
#include <numeric>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

struct Case {
  Shape shape;
  std::vector<int> axes;
};

/// Not tidy, so that the order of a sum shows.
Host noisy(const Shape& shape, DType dtype = f32) {
  std::mt19937 generator(1);
  return tabulated(shape, dtype, [&](const Place&) { return rounded(Real(generator()) / 0x1p30 - 2, dtype); });
}

Host softmax_on_host(Host x, int axis) {
  for (Real& value : x.values) value = std::exp(value);
  const Host totals = host::sum({x.shape, f64, x.values}, {axis});
  return tabulated(x.shape, x.dtype, [&](const Place& place) { return x[place] / totals[place]; });
}

}  // namespace

TEST_CASE("rows, columns and whole arrays are folded as on the host") {
  const char* narrowing = GENERATE(cpu_shapes, gpu_shapes, least_gpu);
  const DeviceScope scope(narrowed_device(narrowing));
  const std::vector<Case> cases{{{5, 3}, {1}},       {{37, 65}, {1}},   {{9, 1024}, {1}},
                                {{140'001}, {0}},    {{1500, 36}, {0}}, {{3, 50, 7}, {1}},
                                {{4, 5, 6}, {0, 2}}, {{7, 1}, {1}},     {{2, 3}, {}}};
  for (const auto& [shape, axes] : cases) {
    INFO(narrowing << ": " << fmt::format("{} along {}", shape, axes));
    const Host x = tidy(shape, f32);
    const Array input = upload(x);
    const Arrays found{sum(input, axes, keepdims), min(input, axes, keepdims), argmax(input, axes, keepdims)};
    eval(found);
    CHECK(difference(found[0], host::sum(x, axes)) == "");
    CHECK(difference(found[1], host::extreme(x, axes, false)) == "");
    CHECK(difference(found[2], host::arg_extreme(x, axes, true)) == "");
  }
}

TEST_CASE("each dtype is folded in the dtype that it should be") {
  const char* narrowing = GENERATE(cpu_shapes, gpu_shapes);
  const DeviceScope scope(narrowed_device(narrowing));
  for (const DType dtype : all_dtypes) {
    INFO(narrowing << ": " << dtype);
    Host x = tidy({3, 70}, dtype);
    for (int64_t k = 0; k < 70; ++k) x[{2, k}] = k % 10 != 0 ? 1 : rounded(k == 0 ? 3 : 2, dtype);
    const Array input = upload(x);
    const Arrays found{sum(input, 1, keepdims), max(input, 1, keepdims), argmin(input, 1, keepdims), prod(input, 1),
                       mean(input, 1),          all(input, 1),           any(input == 0, 1)};
    eval(found);
    CHECK(difference(found[0], host::sum(x, {1})) == "");
    CHECK(difference(found[1], host::extreme(x, {1}, true)) == "");
    CHECK(difference(found[2], host::arg_extreme(x, {1}, false)) == "");
    CHECK(difference(found[3](2), {{}, host::sum_dtype(dtype), {Real(dtype == boolean ? 1 : 192)}}) == "");
    CHECK(difference(found[4](2), {{}, is_float(dtype) ? dtype : f32, {dtype == boolean ? 1 : Real(78) / 70}}, 3) ==
          "");
    const Host zero_free = host::extreme(host::astype(x, boolean), {1}, false);
    CHECK(difference(found[5], host::reshape(zero_free, {3})) == "");
    for (const int64_t row : {0, 1, 2}) CHECK(found[6](row).item<bool>() == (zero_free[{row}] == 0));
  }
}

TEST_CASE("axes are dropped or kept") {
  const Array x = ones({2, 3, 4});
  CHECK(sum(x).shape() == Shape{});
  CHECK(sum(x, keepdims).shape() == Shape{1, 1, 1});
  CHECK(mean(x, -1).shape() == Shape{2, 3});
  CHECK(max(x, {0, -1}).shape() == Shape{3});
  CHECK(argmin(x, 1, keepdims).shape() == Shape{2, 1, 4});
  CHECK(logsumexp(x, {2, 0}).shape() == Shape{3});
}

TEST_CASE("softmax is right at every length of row, and along columns") {
  const char* narrowing = GENERATE(cpu_shapes, gpu_shapes, least_gpu);
  const DeviceScope scope(narrowed_device(narrowing));
  const std::vector<Case> cases{{{50, 1}, {1}},   {{300, 10}, {1}},   {{9, 1000}, {1}},
                                {{5, 4097}, {1}}, {{2, 70'000}, {1}}, {{40, 24}, {0}}};
  for (const auto& [shape, axes] : cases) {
    INFO(narrowing << ": " << shape);
    const Host x = noisy(shape);
    CHECK(difference(softmax(upload(x), axes[0]), softmax_on_host(x, axes[0]), 16) == "");
  }
}

TEST_CASE("many short rows go through local memory", "[oclgrind]") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  for (const Shape& shape : {Shape{5501, 3}, Shape{1703, 10}, Shape{901, 20}}) {
    INFO(shape);
    const Host x = noisy(shape), labels = tidy({shape[0], 1}, f32), largest = host::extreme(x, {1}, true);
    const Array input = upload(x), top = max(input, 1, keepdims);
    const Arrays found{softmax(input), top, input - top < upload(labels)};
    eval(found);
    CHECK(difference(found[0], softmax_on_host(x, 1), 16) == "");
    CHECK(difference(found[1], largest) == "");
    const auto below = [&](const Place& at) { return Real(rounded(x[at] - largest[at], f32) < labels[at]); };
    CHECK(difference(found[2], tabulated(shape, boolean, below)) == "");
  }
}

TEST_CASE("a total over several rows of a row kernel is right") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Host x = tidy({3, 700, 65}, f32), largest = host::extreme(x, {2}, true);
  const Host below = tabulated(x.shape, f32, [&](const Place& place) { return x[place] - largest[place]; });
  const Array input = upload(x);
  CHECK(difference(sum(input - max(input, 2, keepdims), keepdims), host::sum(below, {0, 1, 2})) == "");
  CHECK(difference(sum(input - max(input, 2, keepdims), {1, 2}, keepdims), host::sum(below, {1, 2})) == "");
}

TEST_CASE("a fold is right whichever way its arrays lie in memory", "[oclgrind]") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Host stored = tidy({12, 35, 44}, f32), x = host::transpose(stored, {2, 1, 0}), y = tidy(x.shape, f32, 2);
  const Array turned = transpose(upload(stored), {2, 1, 0});
  CHECK(difference(argmax(turned, 2, keepdims), host::arg_extreme(x, {2}, true)) == "");
  CHECK(difference(sum(turned, {0, 1}, keepdims), host::sum(x, {0, 1})) == "");

  // These read one way and write the other.
  for (const std::vector<int>& axes : {std::vector{2}, std::vector{0, 2}}) {
    const Host largest = host::extreme(x, axes, true);
    const Host below = tabulated(x.shape, f32, [&](const Place& place) { return x[place] - largest[place]; });
    CHECK(difference(turned - max(turned, axes, keepdims), below) == "");
  }
  const Host both = tabulated(x.shape, f32, [&](const Place& place) { return x[place] + y[place]; });
  const Array flat = reshape(turned + upload(y), {11, -1});
  CHECK(difference(sum(flat, 1, keepdims), host::sum(host::reshape(both, flat.shape()), {1})) == "");

  // So few columns are cut into parts.
  const Host tall = tidy({4200, 12}, f32), wide = tidy({12, 4200}, f32, 2);
  const Host totals = tabulated(tall.shape, f32, [&](const Place& at) { return tall[at] + wide[Place{at[1], at[0]}]; });
  CHECK(difference(sum(upload(tall) + transpose(upload(wide)), 0, keepdims), host::sum(totals, {0})) == "");
}

TEST_CASE("short rows of a transpose go through copies, on their way in and out") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Host stored = tidy({45, 5, 67}, f32), x = host::transpose(stored, {2, 0, 1}), y = tidy(x.shape, f32, 2);
  const auto scaled = [&](const Arrays& v) {
    const Array turned = transpose(v[0], {2, 0, 1});
    return Arrays{turned * sum(turned, 2, keepdims)};
  };
  const auto [values, slopes] = vjp(scaled, {upload(stored)}, {upload(y)});
  CHECK(contains(explain({values[0], slopes[0]}), "a fold needs it in its own order"));
  eval(values[0], slopes[0]);
  const Host totals = host::sum(x, {2});
  const Host dots = host::sum(tabulated(x.shape, f32, [&](const Place& at) { return x[at] * y[at]; }), {2});
  const Host slope = tabulated(x.shape, f32, [&](const Place& at) { return y[at] * totals[at] + dots[at]; });
  CHECK(difference(values[0], tabulated(x.shape, f32, [&](const Place& at) { return x[at] * totals[at]; })) == "");
  CHECK(difference(slopes[0], host::transpose(slope, {1, 2, 0})) == "");
}

TEST_CASE("columns stay on chip between passes") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  const Host x = noisy({3, 75, 88});
  CHECK(difference(softmax(upload(x), 1), softmax_on_host(x, 1), 16) == "");
}

TEST_CASE("a short fold inside a long one is right") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Host points = tidy({70, 3}, f32);
  const auto apart = [&](const Place& at) { return points[Place{at[1], at[2]}] - points[Place{at[0], at[2]}]; };
  const Host steps = tabulated({70, 70, 3}, f32, apart), longest = host::extreme(steps, {2}, true);
  const Host pulls = tabulated(steps.shape, f32, [&](const Place& at) { return steps[at] * longest[at]; });
  const Array p = upload(points), d = p(newaxis) - p(_, newaxis);
  CHECK(difference(sum(d * max(d, 2, keepdims), 1, keepdims), host::sum(pulls, {1})) == "");
  CHECK_FALSE(any(signbit(sum(full({70, 70, 3}, -0.0) * p * p, 2))).item<bool>());
}

TEST_CASE("the first of the best is found in one pass over long lines") {
  const DeviceScope scope(narrowed_device(gpu_shapes));
  constexpr int64_t length = 8209;
  const auto check = [](const Host& x) {
    const Array input = upload(x);
    const Arrays found{argmax(input, 0, keepdims), argmin(input, 0, keepdims)};
    eval(found);
    CHECK(difference(found[0], host::arg_extreme(x, {0}, true)) == "");
    CHECK(difference(found[1], host::arg_extreme(x, {0}, false)) == "");
  };
  // Each column has the first number everywhere, but for the others in two places each.
  const std::vector<std::array<Real, 3>> floats{
      {-0.0, 0, 0},         {0, -0.0, -0.0}, {1, infinite, -infinite}, {-2, -1, -3}, {1, infinite, not_a_number},
      {2, -not_a_number, 3}};
  const auto which = [](int64_t row) { return row % 4000 == 77 ? 1 : row % 4000 == 1234 ? 2 : 0; };
  for (const DType dtype : {f32, bf16})
    check(tabulated({length, 6}, dtype, [&](const Place& at) { return floats[at[1]][which(at[0])]; }));
  const std::array<Real, 3> bytes{5, 127, -128};
  check(tabulated({length, 3}, i8, [&](const Place& at) { return bytes[(at[1] + which(at[0])) % 3]; }));
  const std::array<Real, 3> whole{5, 0xffffffff, 0};
  check(tabulated({length, 3}, u32, [&](const Place& at) { return whole[(at[1] + which(at[0])) % 3]; }));
}

TEST_CASE("exponentials of large values do not overflow") {
  const Array x = upload({{3, 2}, f32, {1000, 1000, -infinite, 5, -infinite, -infinite}});
  const Real ln2 = std::log(Real{2});
  CHECK(difference(logsumexp(x, 1), {{3}, f32, {1000 + ln2, 5, -infinite}}, 2) == "");
  CHECK(difference(log_softmax(x(range(0, 2))), {{2, 2}, f32, {-ln2, -ln2, -infinite, 0}}, 4) == "");
}

TEST_CASE("NaN wins min and max from any place") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Real nan = not_a_number;
  const Array x = upload({{3, 3}, f32, {nan, 2, 9, 4, nan, 9, 4, 2, nan}});
  const Arrays found{min(x, 1), max(x, 1), argmin(x, 1), argmax(x, 1)};
  eval(found);
  for (const int k : {0, 1}) {
    CHECK(difference(found[k], {{3}, f32, {nan, nan, nan}}) == "");
    CHECK(difference(found[k + 2], {{3}, i64, {0, 1, 2}}) == "");
  }
}

TEST_CASE("empty arrays fold to the identity, or are refused") {
  const Array nothing = zeros({0}), no_rows = zeros({0, 3});
  CHECK(sum(nothing).item<float>() == 0);
  CHECK(prod(nothing).item<float>() == 1);
  CHECK(std::isnan(mean(nothing).item<float>()));
  CHECK(all(nothing).item<bool>());
  CHECK_FALSE(any(nothing).item<bool>());
  CHECK(logsumexp(nothing).item<double>() == -infinite);
  CHECK_THROWS_AS(max(nothing), ShapeError);
  CHECK_THROWS_AS(argmin(no_rows, 0), ShapeError);
  CHECK(max(no_rows, 1).shape() == Shape{0});
  CHECK(softmax(no_rows, 0).shape() == Shape{0, 3});
  CHECK(difference(matmul(zeros({2, 0}), no_rows), {{2, 3}, f32, std::vector<Real>(6)}) == "");
}

TEST_CASE("long sums are accurate, and the same each time") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Array tenths = array(std::vector(size_t{1} << 22, 0.1F), {1 << 18, 16});
  CHECK(difference(sum(tenths), {{}, f32, {Real(0.1F) * 0x1p22}}, 8) == "");
  CHECK(difference(sum(tenths, 0), {{16}, f32, std::vector(16, Real(0.1F) * 0x1p18)}, 8) == "");

  const Array x = upload(noisy({140'001}));
  const auto first = sum(x).item<float>();
  for (int run = 0; run < 10; ++run) CHECK(sum(x).item<float>() == first);
}

TEST_CASE("a float sum does not stall, and no float counts places") {
  CHECK(sum(array(std::vector(size_t{1} << 25, 1.0F))).item<double>() == 33554432);
  CHECK(difference(sum(array(std::vector(4096, 1.0F), f16)), {{}, f16, {4096}}) == "");

  std::vector<float> values((size_t{1} << 24) + 2);
  values.back() = 1;
  CHECK(argmax(array(values)).item<int64_t>() == 16777217);
}

TEST_CASE("positions past 32 bits are reached", "[large]") {
  const int64_t size = (int64_t{1} << 31) + 5;
  REQUIRE(current_device().info().largest_allocation_bytes > size);
  Array x = ones({size}, u8);
  eval(x);
  CHECK(sum(x).item<int64_t>() == 2147483653);
  CHECK(x(-1).item<int>() == 1);
  x.at(size - 2) = 7;
  CHECK(argmax(x).item<int64_t>() == size - 2);
  CHECK(take(x, array({size - 2, size - 1}), 0).to_vector<int>() == std::vector{7, 1});
}
