// The special functions against the host's long double, bitcast against memcpy, and the facts about dtypes.
#include <cfloat>
#include <cstring>
#include <numbers>

#include "../../support/catch.hpp"
#include "../../support/devices.hpp"
#include "../../support/host.hpp"
#include "../../support/slopes.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

/// By bisection.
Real inverse_erf(Real y) {
  const Real size = std::abs(y);
  if (!(size > 0 && size < 1)) return size > 1 ? not_a_number : size == 1 ? y * infinite : y;
  Real low = size / 2, high = 7 * size;
  for (int step = 0; step < 70; ++step) {
    const Real middle = (low + high) / 2;
    ((size < 0.5 ? std::erf(middle) < size : std::erfc(middle) > 1 - size) ? low : high) = middle;
  }
  return std::copysign(low, y);
}

/// By the recurrence alone, from so far out that three terms of the series are exact.
Real psi(Real x) {
  Real passed = 0;
  for (; x < 3000; x += 1) passed += 1 / x;
  return std::log(x) - 1 / (2 * x) - 1 / (12 * x * x) + 1 / (120 * x * x * x * x) - passed;
}

/// In ulp of the exact value, or of `least` if that is larger. NaN if one of the two is not finite and they differ.
Real worst_error(const Array& found, const Host& x, Real (*exact)(Real), Real least = 0) {
  const Host result = download(found);
  Real worst = result.dtype == x.dtype ? 0 : not_a_number;
  for (size_t k = 0; k < x.values.size() && !std::isnan(worst); ++k) {
    const Real a = result.values[k], b = exact(x.values[k]);
    if (a == rounded(b, x.dtype) || (std::isnan(a) && std::isnan(b))) continue;
    const Real error = std::abs(a - b) / ulp_of(std::max({std::abs(b), least, Real{DBL_MIN}}), x.dtype);
    if (!(error <= worst)) worst = error;
  }
  return worst;
}

template <class To, class From>
std::vector<To> same_bytes(const std::vector<From>& values) {
  std::vector<To> result(values.size() * sizeof(From) / sizeof(To));
  std::memcpy(result.data(), values.data(), values.size() * sizeof(From));
  return result;
}

}  // namespace

TEST_CASE("the special functions agree with the host") {
  const auto [narrowing, dtype] = GENERATE(std::pair{cpu_shapes, f32}, std::pair{gpu_shapes, f32},
                                           std::pair{gpu_shapes, f64}, std::pair{gpu_shapes, f16});
  const DeviceScope scope(narrowed_device(narrowing));
  if (dtype == f64 && !current_device().features().f64) return skip("the device has no f64");
  const auto points = [type = dtype](const std::function<Real(Real)>& at, const std::vector<Real>& edges) {
    return tabulated({2056}, type, [&](const Place& place) {
      return rounded(place[0] < std::ssize(edges) ? edges[place[0]] : at(Real(place[0]) / 2056), type);
    });
  };
  const int digits = format_of(dtype).digits;
  const Host line = points([](Real t) { return 24 * t - 5; }, {0, infinite, -infinite, not_a_number});
  const Host even = points([](Real t) { return 2 * t - 1; }, {0, 1, -1, 1.5, 1e-30, -1e-4, infinite, not_a_number});
  const Host tail = points([&](Real t) { return 1 - std::exp2(-t * digits); }, {});
  const Host positive = points([](Real t) { return std::exp2(24 * t - 12); }, {0, 1, 2, infinite, not_a_number});
  const Host negative = points([](Real t) { return -std::floor(20 * t) - 0.05L - std::fmod(20 * t, 1) * 0.9L; }, {});
  const Arrays y{erfc(upload(line)),       erfinv(upload(even)),     erfinv(upload(tail)),
                 lgamma(upload(positive)), lgamma(upload(negative)), digamma(upload(positive)),
                 digamma(upload(negative))};
  eval(y);
  INFO(narrowing << ", " << dtype);
  const Real bound = dtype == f16 ? 1 : 16;
  const auto log_gamma = [](Real x) { return std::lgamma(x); };
  CHECK(worst_error(
            y[0], line, [](Real x) { return std::erfc(x); }, FLT_MIN) <= bound);
  CHECK(worst_error(y[1], even, inverse_erf) <= bound);
  CHECK(worst_error(y[2], tail, inverse_erf) <= bound);
  CHECK(worst_error(y[3], positive, log_gamma, 1) <= bound);
  CHECK(worst_error(y[4], negative, log_gamma, 4) <= bound);
  CHECK(worst_error(y[5], positive, psi, 1) <= bound);
  CHECK(worst_error(y[6], negative, psi, 2) <= bound);
}

TEST_CASE("the special functions at their poles, of integers, and of nothing") {
  const Array poles = array({-0.F, -3.F, -INFINITY});
  CHECK(difference(digamma(poles), {{3}, f32, {infinite, not_a_number, not_a_number}}) == "");
  CHECK(difference(lgamma(poles), {{3}, f32, {infinite, infinite, infinite}}) == "");
  CHECK(difference(erfinv(poles), {{3}, f32, {-Real{0}, not_a_number, not_a_number}}) == "");
  CHECK(difference(digamma(array({7, 1, 7})(range(1, _, 2))), {{1}, f32, {-std::numbers::egamma}}, 16) == "");
  CHECK(erfinv(zeros({2, 0}, i32)).dtype() == f32);
  const auto inner = [](const Arrays& x) { return sum(where(x[0] < 1, erfinv(x[0]), 0)); };
  CHECK(value_and_grad(inner, {array({1.F})}).grads[0].item<float>() == 0);
}

TEST_CASE("the special functions' first and higher derivatives agree with finite differences") {
  if (!current_device().features().f64) return skip("the device has no f64");
  const Array x = array({0.6, -0.7, 1.46, 7.5, -2.4, 3.0});
  const auto slopes = [](const Mapping& f) { return [f](const Array& a) { return weighted_gradient(f, a); }; };
  const Mapping all = [](const Array& a) { return erfc(a) + erfinv(a / 8) + lgamma(a); };
  CHECK(gradient_error(all, x) < 1e-7);
  CHECK(gradient_error(slopes(all), x) < 1e-7);
  CHECK(gradient_error(slopes(slopes([](const Array& a) { return digamma(a); })), x) < 1e-5);
}

TEST_CASE("bitcast keeps the bytes") {
  const DeviceScope scope(narrowed_device(GENERATE(cpu_shapes, gpu_shapes)));
  std::vector<float> values{-0.F, INFINITY, -NAN};
  while (values.size() < 2056) values.push_back(static_cast<float>(std::tan(values.size())));
  const Array x = array(values, {2, 1028}), bytes = bitcast(x, i8), words = bitcast(bytes, i64);
  CHECK(bytes.shape() == Shape{2, 4112});
  CHECK(words.shape() == Shape{2, 514});
  CHECK(bytes.to_vector<int8_t>() == same_bytes<int8_t>(values));
  CHECK(words.to_vector<int64_t>() == same_bytes<int64_t>(values));
  CHECK(same_bytes<uint32_t>(bitcast(words, f32).to_vector<float>()) == same_bytes<uint32_t>(values));

  // Every 16-bit float that is no NaN comes back.
  const Array all = astype(arange(1 << 16), i16);
  for (const DType half : {f16, bf16}) {
    const Array floats = bitcast(all, half);
    CHECK(sum(bitcast(floats, i16) == all && !isnan(floats)).item<int>() == (half == f16 ? 63490 : 65282));
  }
  CHECK(bitcast(array({0x3c00, 0, 0xc100}, u16)(range(_, _, 2)), f16).to_vector<float>() ==
        std::vector<float>{1, -2.5});
}

TEST_CASE("bitcast has no gradient, and refuses bytes that do not add up") {
  const auto same = [](const Arrays& x) { return sum(bitcast(x[0], f32) * x[0]); };
  CHECK(value_and_grad(same, {array({3.F})}).grads[0].item<float>() == 3);
  CHECK(bitcast(zeros({0, 4}, u8), f16).shape() == Shape{0, 2});
  CHECK(message_of<ShapeError>([] {
          bitcast(zeros({2, 3}, u8), f16);
        }) == "bitcast: u8 [2, 3] has no last axis whose bytes make whole elements of f16.");
  CHECK_THROWS_AS(bitcast(1.0, u8), ShapeError);
  CHECK_THROWS_AS(bitcast(zeros({2}, u8), boolean), TypeError);
}

TEST_CASE("the facts about dtypes agree with the host's") {
  for (const DType dtype : all_dtypes) {
    INFO(dtype);
    if (isdtype(dtype, "real floating")) {
      const FloatInfo info = finfo(dtype);
      CHECK((info.max == highest_of(dtype) && info.min == lowest_of(dtype) && info.eps == ulp_of(1, dtype)));
      CHECK(info.smallest_normal == std::ldexp(1.0, format_of(dtype).lowest_exponent));
    } else if (isdtype(dtype, "integral")) {
      CHECK((iinfo(dtype).max == highest_of(dtype) && iinfo(dtype).min == lowest_of(dtype)));
    } else {
      CHECK(isdtype(dtype, "bool"));
    }
    std::vector<Real> hardest{0, 1};
    if (dtype != boolean) hardest = {highest_of(dtype), lowest_of(dtype), is_float(dtype) ? ulp_of(0, dtype) : 1};
    for (const DType to : all_dtypes) {
      INFO("to " << to);
      CHECK(can_cast(dtype, to) == std::ranges::all_of(hardest, [&](Real x) { return rounded(x, to) == x; }));
    }
  }
  CHECK(result_type(u8, i8) == i16);
  CHECK(result_type({zeros({1}, f16), 2.0, zeros({1}, i64)}) == f16);
  CHECK(message_of<TypeError>([] { finfo(i32); }) == "finfo: i32 is not a float.");
  CHECK_THROWS_AS(iinfo(boolean), TypeError);
  CHECK_THROWS_AS(isdtype(f32, "float"), TypeError);
}
