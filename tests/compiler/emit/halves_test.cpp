// Arithmetic in f16 and bf16, for which NVIDIA's GPUs have instructions of their own, on every input.
#include <numeric>
#include <ops/core/primitives.hpp>

#include "../../support/catch.hpp"
#include "../../support/host.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

Array every_half(DType dtype) {
  std::vector<uint16_t> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), uint16_t{0});
  Array all = bitcast(array(bits), dtype);
  eval(all);
  return all;
}

}  // namespace

TEST_CASE("a sum, a difference and a product of halves have the bits that f32 rounds to") {
  const DType dtype = GENERATE(f16, bf16);
  const Array all = every_half(dtype);
  const int64_t step = current_device().is_gpu() ? 1 : 1021;
  const Array a = expand_dims(all(range(_, _, step)), 1), &b = all;
  const Array wide_a = astype(a, f32), wide_b = astype(b, f32);
  const auto differ = [&](const Array& narrow, const Array& wide) {
    return bitcast(narrow, u16) != bitcast(astype(wide, dtype), u16) && !(isnan(narrow) && isnan(wide));
  };
  const Array wide_product = astype(astype(wide_a * wide_b, dtype), f32);
  CHECK_FALSE(any(differ(a + b, wide_a + wide_b) || differ(a - b, wide_a - wide_b) || differ(a * b, wide_a * wide_b) ||
                  differ(a * b + a, wide_product + wide_a))
                  .item<bool>());
}

TEST_CASE("a function of a half is all but rounded to nearest") {
  const DType dtype = GENERATE(f16, bf16);
  const Array all = every_half(dtype);
  const Host x = download(all);
  const Arrays found{tanh(all), exp(all), sigmoid(all), sqrt(all), rsqrt(all), log(all), log1p(all)};
  const std::array<Real (*)(Real), 7> exact{
      [](Real a) { return std::tanh(a); },           [](Real a) { return std::exp(a); },
      [](Real a) { return 1 / (1 + std::exp(-a)); }, [](Real a) { return std::sqrt(a); },
      [](Real a) { return 1 / std::sqrt(a); },       [](Real a) { return std::log(a); },
      [](Real a) { return std::log1p(a); }};
  eval(found);
  const Real least_normal = std::numeric_limits<float>::min();
  const bool only_normal = detail::current_context().target().ptx < 80;
  for (size_t function = 0; function < exact.size(); ++function) {
    const Host y = download(found[function]);
    int wrong = 0;
    for (size_t k = 0; k < x.values.size(); ++k) {
      const Real truth = exact[function](x.values[k]), nearest = rounded(truth, dtype), value = y.values[k];
      if (only_normal && std::min(std::abs(x.values[k]), std::abs(truth)) < least_normal) continue;  // may be flushed
      const bool same =
          value == nearest ? std::signbit(value) == std::signbit(nearest) : std::isnan(value) && std::isnan(nearest);
      wrong += same || (truth != 0 && std::abs(value - truth) <= 0.52L * ulp_of(truth, dtype)) ? 0 : 1;
    }
    CAPTURE(dtype, function);
    CHECK(wrong == 0);
  }
}
