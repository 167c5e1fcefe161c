// Where a number, a list or an array meets a type that cannot hold it, the result is right or the call throws.
#include <cfloat>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// Results that are evaluated together, so that their kernels are built as one program.
class Expectations {
 public:
  void add(std::string text, const Array& found, DType dtype, std::vector<Real> values, double ulps = 0) {
    for (Real& value : values) value = rounded(value, dtype);
    found_.push_back(found);
    expected_.push_back({std::move(text), {found.shape(), dtype, std::move(values)}, ulps});
  }

  void check() const {
    eval(found_);
    for (size_t k = 0; k < found_.size(); ++k) {
      INFO(expected_[k].text);
      REQUIRE(std::ssize(expected_[k].host.values) == found_[k].size());
      CHECK(difference(found_[k], expected_[k].host, expected_[k].ulps) == "");
    }
  }

 private:
  struct Expected {
    std::string text;
    Host host;
    double ulps;
  };
  Arrays found_;
  std::vector<Expected> expected_;
};

#define EXPECT(found, ...) all.add(#found, found, __VA_ARGS__)

#define CHECK_REFUSES(call, words) CHECK(contains(message_of<TypeError>([&] { (void)(call); }), words))

Array of(DType dtype, const std::vector<Real>& values) { return upload({{values.size()}, dtype, values}); }

constexpr Real two_63 = 0x1p63L;

}  // namespace

TEST_CASE("a 16-bit float meets a number, or integers, at their full value") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, least_gpu)));
  Expectations all;
  const Array small = of(f16, {0.125, 0}), large = of(f16, {60000, -2048});
  EXPECT(small * 65536, f16, {8192, 0});
  EXPECT(large / 100000, f16, {0.6, -0.02048});
  EXPECT(large * 1e-8, f16, {6e-4, -2.048e-5});
  EXPECT(large * 1e-6, f16, {0.06, -2.048e-3});
  EXPECT(large - 70000.0, f16, {-10000, -infinite});
  EXPECT(large + 2049, f16, {62049, 1});
  EXPECT(1e-9 / small, f16, {8e-9, infinite});
  EXPECT(pow(1e6, small), f16, {5.6234, 1}, 1);
  EXPECT(of(bf16, {256, 0}) - 257, bf16, {-1, -257});
  EXPECT(small * array({100000, 100000}), f16, {12500, 0});
  EXPECT(clip(large, -1e9, 1e9), f16, {60000, -2048});
  EXPECT(nn::hard_tanh(large, 0, 1e9), f16, {60000, 0});
  EXPECT(matmul(small, array({100000, 100000})), f16, {12500});
  EXPECT(conv1d(array({100000, 100000}, {1, 2}), reshape(small, {1, 1, 2})), f16, {12500});
  EXPECT(maximum(large, -1e9), f16, {60000, -2048});
  EXPECT(where(large > 0, large, -1e9), f16, {60000, -infinite});
  EXPECT(where(large < 0, -100000, large), f16, {60000, -infinite});
  EXPECT(nextafter(small, 1e-9), f16, {0.125 - 0x1p-14, 0x1p-24});
  const CustomOp times{.name = "times", .code = "a * b"};
  EXPECT(times(small, 65536), f16, {8192, 0});

  Array updated = small;
  updated *= 65536;
  EXPECT(updated, f16, {8192, 0});
  const auto scaled = [](const Arrays& at) { return sum(at[0] * 1e5 * 0x1p-10); };
  EXPECT(value_and_grad(scaled, {small}).grads[0], f16, {1e5 / 1024, 1e5 / 1024});
  all.check();
}

TEST_CASE("keeping a number's digits costs no launch and no memory") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const Array x = upload(tidy({16, 16}, f16));
  const auto cost = [&](double scale) {
    const auto loss = [&](const Arrays& at) { return sum(scale / (tanh(matmul(at[0], at[0]) * scale) + 2)); };
    reset_stats();
    eval(value_and_grad(loss, {x}).grads);
    return std::pair(stats().launches, stats().peak_bytes);
  };
  const auto exact = cost(0.125);
  CHECK(cost(0.1) == exact);
}

TEST_CASE("f32 meets a number outside its range") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, least_gpu)));
  Expectations all;
  const Array small = of(f32, {0x1p-100, 0}), large = of(f32, {0x1p127, infinite});
  EXPECT(small * 1e50, f32, {0x1p-100 * 1e50, 0});
  EXPECT(1e-50 * large, f32, {0x1p127 * 1e-50, infinite});
  EXPECT(large * 1e-42, f32, {0x1p127 * 1e-42, infinite});
  EXPECT(large / 1e70, f32, {0x1p127 / 1e70, infinite}, 3);
  EXPECT(1e-60 / small, f32, {1e-60 / 0x1p-100, infinite}, 3);
  EXPECT(astype(small, bf16) * 1e50, bf16, {0x1p-100 * 1e50, 0});
  EXPECT(small + 1e-300, f32, {0x1p-100, 0});
  EXPECT(minimum(large, 1e300), f32, {0x1p127, infinite});
  EXPECT(linspace(0, 1e-40, 3), f32, {0, 5e-41, 1e-40}, 1);
  if (current_device().features().f64) {
    EXPECT(large - 4e38, f32, {0x1p127 - 4e38, infinite});
    EXPECT(pow(1e60, of(f32, {0.5, -0.25})), f32, {1e30, 1e-15}, 1);
  } else {
    CHECK_REFUSES(large - 4e38, "subtract: f32 cannot hold 4e+38");
  }
  all.check();
}

TEST_CASE("a comparison with a number is exact") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, least_gpu)));
  Expectations all;
  const auto compare = [&](DType dtype, const std::vector<Real>& values, auto number) {
    const Array x = of(dtype, values);
    const auto add = [&](const char* name, auto holds) {
      std::vector<Real> expected;
      for (const Real value : values) expected.push_back(holds(value, Real(number)));
      all.add(fmt::format("{} {} {}", dtype, name, number), holds(x, number), boolean, expected);
    };
    add("<", std::less()), add("<=", std::less_equal()), add(">", std::greater()), add(">=", std::greater_equal());
    add("==", std::equal_to()), add("!=", std::not_equal_to());
  };
  for (const double number : {1.7e9, 1700000049.5, -0.5, 0x1p63, -1e300, double(NAN)})
    compare(i64, {1700000050, 1700000000, 0, -1, two_63 - 1, -two_63}, number);
  for (const int number : {300, -1}) compare(u8, {0, 255}, number);
  for (const double number : {1e-8, -1e-8, 1e5}) compare(f16, {0, 0x1p-24, 65504, infinite, not_a_number}, number);
  for (const int number : {2049, 2051}) compare(f16, {2048, 2050, 2052, -infinite, 0}, number);
  for (const double number : {1e-50, 1e39}) compare(f32, {0, FLT_MAX, infinite}, number);
  compare(f32, {0x1p24, 0x1p24 + 2, 0}, (1 << 24) + 1);
  EXPECT(Array(1700000050) > 1.7e9, boolean, {1});
  EXPECT(array({0.1, 0.2}, f16) == 0.1, boolean, {1, 0});
  EXPECT(array({0.1, 1e20}, f32) == 1e20, boolean, {0, 1});
  all.check();
}

TEST_CASE("integers keep their digits beside floats") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, least_gpu)));
  Expectations all;
  const auto meet = [&](DType integer, DType real, const std::vector<Real>& wholes, const std::vector<Real>& reals) {
    const Host a{{wholes.size(), 1}, integer, wholes}, b{{1, reals.size()}, real, reals};
    const auto add = [&](const char* name, auto combine, double ulps) {
      const Array found = combine(upload(a), upload(b));
      const Host expected = tabulated(found.shape(), f64, [&](const Place& at) { return combine(a[at], b[at]); });
      all.add(fmt::format("{} {} {}", integer, name, real), found, ulps == 0 ? boolean : real, expected.values, ulps);
    };
    add("<", std::less(), 0), add(">=", std::greater_equal(), 0), add("==", std::equal_to(), 0);
    add("-", std::minus(), 2), add("+", std::plus(), 2);
  };
  meet(i64, f32, {1700000050, 1700000000, -1699999999, 1, two_63 - 1, -two_63},
       {1.7e9, 1 - 0x1p-24, two_63, -two_63, 0x1p100, -infinite, not_a_number});
  meet(u32, f32, {0, 0x1p24 + 1, 0x1p32 - 1}, {-0.5, 0x1p24, 0x1p32});
  meet(i32, f16, {2049, -2049, 70000}, {2048, 65504, infinite});

  const Array seconds = of(i64, {1700000050, 1699999999}), instants = of(i64, {1.7e18L + 3, 1.7e18L - 1});
  EXPECT(seconds - 1.7e9, f32, {50, -1});
  EXPECT(nn::mse_loss(of(f32, {1.7e9, 1.7e9}), seconds, nn::Reduction::none), f32, {2500, 1});
  EXPECT(1700000000.25 - seconds, f32, {-49.75, 1.25});
  EXPECT(instants + -1.7e18, f32, {3, -1});
  EXPECT(instants % 1e9, f32, {3, 999999999});
  EXPECT(of(f32, {1.7e9, 0}) - 1700000050, f32, {-50, -1700000050});
  EXPECT(isclose(seconds, 1.7e9, {.rtol = 0, .atol = 2}), boolean, {0, 1});
  EXPECT(isclose(of(f16, {0, 65504}), 65600, {.rtol = 0.01}), boolean, {0, 1});
  const auto gaps = [&](const Arrays& at) { return sum(square(seconds - at[0])); };
  EXPECT(value_and_grad(gaps, {of(f32, {1.7e9, 1.7e9})}).grads[0], f32, {-100, 2});
  if (current_device().features().f64) {
    EXPECT(sin(seconds), f32, {std::sin(1700000050.0L), std::sin(1699999999.0L)}, 1);
    EXPECT(seconds % 1.5, f32, {1, 1});
    EXPECT(pow(-1.0, seconds), f32, {1, -1});
    EXPECT(instants > of(f64, {1.7e18, 1.7e18}), boolean, {1, 0});
  }
  all.check();
  CHECK(arange(1700000001, 1700000051, 1.0F, f32).size() == 50);
}

TEST_CASE("a search rounds neither side") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, least_gpu)));
  Expectations all;
  const Array times = of(i64, {1699999999, 1700000000, 1700000001, two_63 - 1});
  const Array reals = of(f32, {-infinite, 1.7e9, two_63, not_a_number});
  EXPECT(searchsorted(times, reals), i64, {0, 1, 4, 4});
  EXPECT(searchsorted(times, reals, Side::right), i64, {0, 2, 4, 4});
  EXPECT(searchsorted(reals, times), i64, {1, 1, 2, 2});
  EXPECT(searchsorted(times, 1700000000.5), i64, {2});
  EXPECT(searchsorted(of(f32, {0, 1, infinite}), 1e-50), i64, {1});
  EXPECT(searchsorted(of(f32, {0, 1, infinite}), 1e50, Side::right), i64, {2});
  all.check();
}

TEST_CASE("16 bits are reached by one rounding") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  Expectations all;
  const auto convert = [&](DType from, DType to, const std::vector<Real>& values) {
    const std::string text = fmt::format("{} to {}", from, to);
    all.add(text + " on the host", upload({{values.size()}, from == f64 ? to : from, values}), from == f64 ? to : from,
            values);
    if (from != f64 || current_device().features().f64) all.add(text, astype(of(from, values), to), to, values);
  };
  convert(f64, f16, {2049 + 0x1p-30, -2051 + 0x1p-30, 2049, 65520 - 0x1p-30, 0x1p-25 + 0x1p-70, -1e-300, infinite});
  convert(f64, bf16, {257 + 0x1p-30, -259 + 0x1p-30, 257, 0x1p-134 + 0x1p-170, not_a_number});
  convert(i32, bf16, {0x1.01p30 + 1, -0x1.01p30 - 1, 0x1.03p30 - 1, 0x1.01p30, -0x1p31, 0x1p31 - 1, -1});
  convert(u32, bf16, {0x1.01p31 + 1, 0x1p32 - 1});
  convert(i64, bf16, {0x1.01p62L + 1, -0x1.03p62L + 1, 0x1.01p30 + 1, -two_63, 257});
  convert(u64, bf16, {0x1.01p63L + 1, 2 * two_63 - 1});
  EXPECT(array({0x40400001, -0x40400001}, bf16), bf16, {0x1.02p30, -0x1.02p30});
  EXPECT(array(0x4040000000000001, bf16), bf16, {0x1.02p62});
  EXPECT(array(2049 + 0x1p-30, f16), f16, {2050});
  EXPECT(fma(of(f16, {683, 293}), of(f16, {3, 7}), of(f16, {0x1p-24, -0x1p-24})), f16, {2050, 2050});
  all.check();
  CHECK(cast(2049 + 0x1p-30, f64, f16) == 2050);
}

TEST_CASE("a number or a list that is to be stored must be in range") {
  Array half = zeros({2}, f16);
  CHECK_REFUSES(full({2}, 1e5, f16), "full: f16 cannot hold 100000");
  CHECK_REFUSES(full({2}, 1e39), "full: f32 cannot hold 1e+39");
  CHECK_REFUSES(full({2}, 3e9, i32), "full: i32 cannot hold 3000000000");
  CHECK_REFUSES(full({2}, NAN, i32), "full: i32 cannot hold nan");
  CHECK_REFUSES(full_like(half, 65520), "full_like: f16 cannot hold 65520");
  CHECK_REFUSES(array({1, 300}, u8), "array: u8 cannot hold 300");
  CHECK_REFUSES(array(std::vector<int64_t>{-1}, u64), "array: u64 cannot hold -1");
  CHECK_REFUSES(array({1.0F, -7e4F}, f16), "array: f16 cannot hold -70000");
  CHECK_REFUSES(array({3.4e38}, bf16), "array: bf16 cannot hold 3.4e+38");
  CHECK_REFUSES(where(half > 0, zeros({2}, u8), 300), "where: u8 cannot hold 300");
  CHECK_REFUSES(pad(half, 1, 1e5), "pad: f16 cannot hold");
  CHECK_REFUSES(half.at(0) = 1e5, "assignment: f16 cannot hold");
  CHECK_REFUSES(stack({half(0), 1e5}), "stack: f16 cannot hold");
  CHECK_REFUSES(arange(70000, f16), "arange: f16 cannot hold 69999");
  CHECK_REFUSES(arange(0, 1e5, 1e4, f16), "arange: f16 cannot hold 90000");
  CHECK_REFUSES(linspace(0, 1e5, 3, f16), "linspace: f16 cannot hold");
  CHECK_REFUSES(random::uniform({2}, 0, 1e5, f16), "uniform: f16 cannot hold");
  CHECK_REFUSES(random::normal({2}, 1e5, 1, f16), "normal: f16 cannot hold");
  CHECK_REFUSES(+Array(6'000'000'000), "i32 cannot hold 6000000000");
  CHECK_REFUSES(roll(half, UINT64_MAX), "roll");

  CHECK(difference(array({65519.0, -double(INFINITY), 1e-9}, f16), {{3}, f16, {65504, -infinite, 0}}) == "");
  CHECK(difference(array({255.9, -0.9}, u8), {{2}, u8, {255, 0}}) == "");
}

TEST_CASE("a read refuses what its type cannot hold, and astype does not") {
  const Array big = of(i64, {6e9});
  CHECK_REFUSES(big.item<int>(), "item: i32 cannot hold 6000000000");
  CHECK_REFUSES(of(i32, {1, -1}).to_vector<size_t>(), "to_vector: u64 cannot hold -1");
  CHECK_REFUSES(of(u64, {two_63}).item<int64_t>(), "i64 cannot hold 9223372036854775808");
  CHECK_REFUSES(of(f32, {two_63}).item<int64_t>(), "i64 cannot hold");
  CHECK_REFUSES(of(f16, {not_a_number}).item<int>(), "i32 cannot hold nan");
  CHECK_REFUSES(Array(1e39).item<float>(), "f32 cannot hold 1e+39");
  std::array<uint8_t, 1> byte{};
  CHECK_REFUSES(copy_to(big, std::span(byte)), "copy_to: u8 cannot hold");

  CHECK(astype(big, i32).item<int>() == 1705032704);
  CHECK(of(f32, {-two_63, 2.75}).to_vector<int64_t>() == std::vector<int64_t>{INT64_MIN, 2});
  CHECK(to_string(Array(1e39)) == "1e+39");
  const std::vector<char> text{'a', '\xe9'};
  CHECK(array(text, u8).to_vector<char>() == text);
}

TEST_CASE("a custom kernel's output holds nothing of a dropped array") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  const CustomKernel first{.name = "first", .outputs = {"y"}, .body = "y[0] = 1;"};
  std::vector<float> expected(256);
  expected[0] = 1;
  eval(array(std::vector(256, 7.0F)) + 1);
  kiln::sync();
  CHECK(first({}, {.outputs = {{{256}}}})[0].to_vector<float>() == expected);

  reset_stats();
  CHECK(first({}, {.outputs = {{{1}}}, .zeroed = false})[0].item<float>() == 1);
  CHECK(stats().launches == 1);
}
