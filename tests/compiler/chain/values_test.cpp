// Chains against the unfused program in f64. Their error may be twice that of the unfused program in their own dtype.
#include <fmt/format.h>

#include <kiln/kiln.hpp>
#include <random>

#include "../../support/catch.hpp"
#include "../../support/chains.hpp"
#include "../../support/devices.hpp"
#include "../../support/forms.hpp"
#include "../random/census.hpp"

using namespace kiln;
using namespace kiln::test;

namespace {

constexpr const char* small_gpu = "shapes=gpu,units=1,group=256,local=24K";

/// On which a middle of 4 MiB is chained even where that takes longer.
Device one_unit() { return narrowed_device(current_device().is_gpu() ? "units=1" : cpu_shapes); }

Array normal(const Shape& shape, DType dtype = f32, double deviation = 1) {
  static std::mt19937 bits;
  std::vector<float> values(shape.elements());
  for (float& value : values) value = static_cast<float>(std::normal_distribution<>(0, deviation)(bits));
  Array x = astype(reshape(array(values), shape), dtype);
  eval(x);
  return x;
}

size_t chains_in(const Arrays& results) { return forms_for(results).heroes(detail::Kind::chain).size(); }

std::vector<std::vector<double>> on_host(const Arrays& results) {
  eval(results);
  std::vector<std::vector<double>> values;
  for (const Array& result : results) values.push_back(result.to_vector<double>());
  return values;
}

double distance(const std::vector<double>& a, const std::vector<double>& b) {
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]))) squares += (a[i] - b[i]) * (a[i] - b[i]);
  }
  return std::sqrt(squares);
}

/// Gives the number of chains.
size_t check_against_f64(const ChainProgram& program, const Arrays& inputs) {
  const Arrays results = program(inputs);
  const size_t chains = chains_in(results);
  const auto fused = on_host(results);
  const Unfused unfused;
  Arrays wide;
  for (const Array& input : inputs) wide.push_back(astype(input, f64));
  const auto exact = on_host(program(wide)), plain = on_host(program(inputs));
  for (size_t k = 0; k < results.size(); ++k) {
    CAPTURE(k);
    double squares = 0;
    for (const double x : exact[k]) squares += std::isfinite(x) ? x * x : 0;
    CHECK(distance(fused[k], exact[k]) <= 2 * distance(plain[k], exact[k]) + 2e-7 * std::sqrt(squares));
  }
  return chains;
}

/// No side is a multiple of a tile's.
Arrays heads(DType dtype, int64_t features = 16, int64_t queries = 500, int64_t keys = 603) {
  return {normal({2, 2, queries, features}, dtype), normal({2, 2, keys, features}, dtype),
          normal({2, 2, keys, features}, dtype)};
}

/// Draws the sizes, the layouts, and what happens to the scores.
struct RandomChain {
  explicit RandomChain(unsigned seed) : bits(seed) {
    const DType dtype = std::array{f32, bf16, f16}[below(3)];
    const int64_t features = std::array{1, 5, 8, 24, 64, 80}[below(6)],
                  width = below(2) == 0 ? features : 1 + below(40);
    const auto length = [&] { return below(12) == 0 ? 1 : 730 + below(100); };
    const int64_t queries = length(), keys = length(), key_heads = 1 + below(2);
    transposed = below(4) == 0, shifted = below(4) == 0, mask = below(7), bias = below(4), activation = below(6);
    inputs = {normal({2, 2, queries, features + (shifted ? 1 : 0)}, dtype),
              normal(transposed ? Shape{2, key_heads, features, keys} : Shape{2, key_heads, keys, features}, dtype),
              normal({2, key_heads, keys, width}, dtype), normal({2, 1, 1, keys}, dtype)};
    table = normal({2, queries, keys}, dtype), seen = normal({queries, keys}) > -1 || arange(keys) == 0;
    eval(seen);
    gradients = below(3) > 0;
    name = fmt::format("seed {}: {} {}x{}x{}x{}, transposed {}, shifted {}, mask {}, bias {}, activation {}", seed,
                       dtype, queries, keys, features, width, transposed, shifted, mask, bias, activation);
  }

  int below(int bound) { return static_cast<int>(bits() % bound); }

  Array masked(const Array& s) const {
    const int64_t keys = s.shape()[-1];
    const Array lag = lag_of(s), first = arange(keys) == 0;
    switch (mask) {
      case 1: return where(lag >= 0 || first, s, -INFINITY);
      case 2: return where((lag < 0 || lag > 40) && !first, -INFINITY, s);
      case 3: return where(arange(keys) <= reshape(arange(2), {2, 1, 1, 1}) * (keys / 2), s, -INFINITY);
      case 4: return where(seen, s, -1e4);
      case 5: return s + astype(where(lag >= 0 || first, 0.0, -INFINITY), s.dtype());
      default: return s;
    }
  }

  Arrays operator()(const Arrays& x) const {
    Array s = scores_of(shifted ? x[0](_, _, _, range(1, _)) : x[0], transposed ? swapaxes(x[1], -1, -2) : x[1]);
    if (bias == 1) s = s + x[3];
    if (bias == 2) s = 5 * tanh(s / 5) + astype(table, s.dtype());
    s = masked(s);
    switch (activation) {
      case 0: return {matmul(softmax_by_hand(s), x[2])};
      case 1: return {matmul(sigmoid(s), x[2])};
      case 2: return {logsumexp(s, -1)};
      case 3: return {matmul(softmax(s) * astype(seen, s.dtype()), x[2])};
      default: return {matmul(softmax(s), x[2])};
    }
  }

  std::mt19937 bits;
  Arrays inputs;
  Array table, seen;
  bool transposed, shifted, gradients;
  int mask, bias, activation;
  std::string name;
};

}  // namespace

TEST_CASE("causal attention and its gradients are four chains") {
  const DeviceScope device(narrowed_device(GENERATE(cpu_shapes, small_gpu)));
  CHECK(check_against_f64(with_gradients(causal_attention), heads(f32)) == 4);
}

TEST_CASE("the gradient of a bias that batches share is a fifth chain", "[large]") {
  const DeviceScope device(narrowed_device(current_device().is_gpu() ? "units=1" : GENERATE(cpu_shapes, small_gpu)));
  const DType dtype = current_device().is_gpu() ? GENERATE(f32, bf16) : f32;
  for (const Shape& bias : {Shape{2, 500, 603}, Shape{2, 1, 500, 603}, Shape{500, 603}}) {
    Arrays x = heads(dtype);
    x.push_back(normal(bias, dtype));
    CHECK(check_against_f64(with_gradients(biased_attention), x) == 5);
  }
}

TEST_CASE("a sum over batches starts the tiles that only its first batch masks") {
  const DeviceScope device(one_unit());
  const auto program = [](const Arrays& x) {
    const Array seen = arange(603) < reshape(array({100, 500}), {2, 1, 1, 1});
    return Arrays{sum(where(seen, scores_of(x[0], x[1]), 0), 0)};
  };
  Arrays x = heads(f32, 16, 1000);
  CHECK(check_against_f64(program, x) == 1);
}

TEST_CASE("seeded random chains") {
  const DeviceScope device(one_unit());
  const auto [first, end] = chosen_seeds().value_or(std::pair(1U, 4U));
  unsigned chained = 0;
  for (unsigned seed = first; seed < end; ++seed) {
    const RandomChain chain(seed);
    INFO(chain.name);
    const ChainProgram program = std::cref(chain);
    chained += check_against_f64(chain.gradients ? with_gradients(program) : program, chain.inputs) > 0 ? 1 : 0;
  }
  CHECK(chained > 0);
}

TEST_CASE("a wholly masked row is NaN, as it is unfused, and a masked key's NaN reaches no row that skips its tile") {
  const DeviceScope device(one_unit());
  CHECK(check_against_f64(causal_attention, heads(f32, 16, 603, 500)) == 1);

  Arrays x = heads(f32, 16, 300, 300);
  x[2].at(_, _, -1) = NAN;
  const Array out = causal_attention(x)[0];
  eval(out);
  CHECK(all(isfinite(out(_, _, range(0, 128)))).item<bool>());
  CHECK(all(isnan(out(_, _, -1))).item<bool>());
}

TEST_CASE("scores that keep growing, and masks of the lowest number, stay in range") {
  const DeviceScope device(one_unit());
  const auto program = [](const Arrays& x) {
    const Array s = scores_of(x[0], x[1]) + astype(arange(x[1].shape()[2]), x[0].dtype()) * 3;
    return Arrays{matmul(softmax(where(lag_of(s) < 100, s, std::numeric_limits<float>::lowest())), x[2])};
  };
  CHECK(check_against_f64(program, heads(f32)) == 1);
}

TEST_CASE("a slope that is infinite where nothing depends on it spoils no gradient") {
  const DeviceScope device(one_unit());
  const auto program = [](const Arrays& x) {
    const Array s = scores_of(x[0], x[1]);
    return Arrays{matmul(where(s > 0, sqrt(maximum(s, 0)), 0) * 0.125, x[2])};
  };
  Arrays x = heads(current_device().is_gpu() ? bf16 : f32, 16, 730, 730);
  for (Array& operand : x) operand = round(operand);  // so that no score is small, or has another sign in f64
  eval(x);
  CHECK(check_against_f64(with_gradients(program), x) == 2);
}

TEST_CASE("huge scores have the gradients that they have unfused", "[tensor_cores]") {
  const DeviceScope device(one_unit());
  if (detail::current_context().target().ptx < 80) return skip("it needs tensor cores");
  Arrays x = heads(bf16, 64, 900, 1100);
  x[0] = x[0] * 1e9;
  CHECK(check_against_f64(with_gradients(attention), x) == 4);
}

TEST_CASE("the nearest point is found with no table of distances, and its distance is the one in that table") {
  const DeviceScope device(one_unit());
  const DType dtype = current_device().is_gpu() ? GENERATE(f32, bf16) : f32;
  const Array points = normal({3000, 8}, dtype), centres = normal({701, 8}, dtype);
  const Array distances = sum(centres * centres, 1) - 2 * matmul(points, transpose(centres));
  const Array nearest = argmin(distances, 1), least = min(distances, 1), least_down = min(distances, 0);
  CHECK(chains_in({nearest, least, least_down}) == 3);
  eval(nearest, least, least_down);
  eval(distances);
  CHECK(array_equal(nearest, argmin(distances, 1)));
  CHECK(array_equal(least, min(distances, 1)));
  CHECK(array_equal(least_down, min(distances, 0)));
}

TEST_CASE("what is compared has the same bits in every evaluation") {
  const DeviceScope device(one_unit());
  const Array signs = sign(normal({1024, 41}));
  const Array matches = sum(matmul(signs, transpose(signs)) / 41 >= 1, -1);
  CHECK(chains_in({matches}) == 1);
  CHECK(min(matches).item<int64_t>() == 1);

  const auto best = [](const Arrays& x) { return sum(max(matmul(x[0], transpose(x[1])) / 0.07, -1)); };
  const auto [value, grads] = value_and_grad(best, {normal({1024, 8}), normal({1024, 8})});
  eval(value);
  CHECK(chains_in(grads) > 0);
  eval(grads);
  CHECK(all(any(grads[0] != 0, -1)).item<bool>());
}

TEST_CASE("a chain's work-items neither race nor stray", "[oclgrind]") {
  const DeviceScope device(narrowed_device(small_gpu));
  const Arrays x{normal({90, 3}), normal({99, 3}), normal({99, 5})};
  const Arrays results = causal_attention(x);
  CHECK(chains_in(results) == 1);
  const auto fused = on_host(results);
  const Unfused unfused;
  CHECK(distance(fused[0], on_host(causal_attention(x))[0]) < 1e-4);
}

TEST_CASE("chains on tensor cores", "[tensor_cores]") {
  const std::string narrowing = GENERATE("units=1", "units=1,wgmma=0");
  const DeviceScope device(narrowed_device(narrowing));
  if (detail::current_context().target().ptx < 80) return skip("it needs tensor cores");
  for (const auto& [dtype, features] : {std::pair(bf16, 64), {f16, 128}, {bf16, 80}, {f16, 20}, {bf16, 256}}) {
    CAPTURE(narrowing, dtype, features);
    CHECK(check_against_f64(with_gradients(causal_attention), heads(dtype, features, 900, 1100)) >= 4);
  }
}
