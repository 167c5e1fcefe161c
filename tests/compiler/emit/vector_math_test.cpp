// The error of Kiln's own f32 functions, against the host's double precision. Run with -s to see each figure.
#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <compiler/emit/vector_math.hpp>
#include <limits>
#include <numbers>
#include <random>

#include "../../support/catch.hpp"
#include "../../support/runtime.hpp"

using namespace kiln::detail;

namespace {

/// sin(pi x), with the argument reduced exactly.
double sinpi(double x) {
  const double turn = std::remainder(x, 2), folded = std::abs(turn) > 0.5 ? std::copysign(1, turn) - turn : turn;
  return folded == 0 ? std::copysign(0, x) : std::sin(std::numbers::pi * folded);
}

struct Function {
  std::string_view name;
  double (*exact)(double, double);
  double bound;  // in ulp, and within what OpenCL allows its own function
  bool binary = false;
};

constexpr auto functions = std::to_array<Function>({
    {"exp", [](double x, double) { return std::exp(x); }, 1.5},
    {"expm1", [](double x, double) { return std::expm1(x); }, 2},
    {"log", [](double x, double) { return std::log(x); }, 1.5},
    {"log1p", [](double x, double) { return std::log1p(x); }, 1.5},
    {"log2", [](double x, double) { return std::log2(x); }, 1.5},
    {"log10", [](double x, double) { return std::log10(x); }, 1.5},
    {"tanh", [](double x, double) { return std::tanh(x); }, 3},
    {"erf", [](double x, double) { return std::erf(x); }, 3},
    {"erfc", [](double x, double) { return std::erfc(x); }, 8},
    {"sin", [](double x, double) { return std::sin(x); }, 4},
    {"cos", [](double x, double) { return std::cos(x); }, 4},
    {"sinpi", [](double x, double) { return sinpi(x); }, 2},
    {"cospi", [](double x, double) { return sinpi(0.5 - std::abs(std::remainder(x, 2))) + 0.0; }, 2},
    {"pow", [](double x, double y) { return std::pow(x, y); }, 4, true},
});

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Infinite where a NaN or the sign of a zero is wrong. An overflow counts as the first number past the largest.
double ulp_error(float found, double exact) {
  if (std::isnan(found) || std::isnan(exact)) return std::isnan(found) == std::isnan(exact) ? 0 : infinity;
  if (exact == 0) return found == 0 && std::signbit(found) == std::signbit(exact) ? 0 : infinity;
  const auto bounded = [](double x) { return std::clamp(x, -0x1p128, 0x1p128); };
  return std::ldexp(std::abs(bounded(found) - bounded(exact)), 23 - std::clamp(std::ilogb(exact), -126, 127));
}

struct Samples {
  std::vector<float> x, y;
};

/// Every pair of some edge values, then every `stride`th f32 with an exponent that keeps most powers finite.
Samples samples(uint32_t stride) {
  Samples all;
  std::vector<float> edges{0,   1e-45F,  1e-38F,  0.5F,    1,     2,        3,  88.7F,
                           104, 0x1p17F, 0x1p23F, 0x1p24F, 3e38F, INFINITY, NAN};
  for (size_t k = edges.size(); k-- > 0;) edges.push_back(-edges[k]);
  for (const float x : edges) {
    all.x.insert(all.x.end(), edges.size(), x);
    all.y.insert(all.y.end(), edges.begin(), edges.end());
  }
  std::mt19937 engine(1);
  std::uniform_real_distribution<float> logarithm(-110, 95);
  for (uint64_t bits = 0; bits >> 32 == 0 || all.x.size() % 16 != 0; bits += stride) {
    const auto x = std::bit_cast<float>(static_cast<uint32_t>(bits));
    const float y = logarithm(engine) / std::log(std::abs(x));
    all.x.push_back(x);
    all.y.push_back(x < 0 ? std::round(y) : y);
  }
  return all;
}

/// The function at width 16, then at width 1.
std::vector<float> evaluate(const Function& function, const Samples& at) {
  KernelSource source;
  source.name = "both_widths";
  source.helpers = own_function(function.name, 16);
  for (const std::string& helper : own_function(function.name, 1)) source.helpers.push_back(helper);
  source.text = fmt::format(
      R"(kernel void both_widths(global const float* x, global const float* y, global float* results) {{
  const size_t i = get_global_id(0), n = 16 * get_global_size(0);
  vstore16(kiln_{0}_f32x16(vload16(i, x){1}), i, results);
  for (size_t k = 16 * i; k < 16 * i + 16; ++k) results[n + k] = kiln_{0}_f32x1(x[k]{2});
}})",
      function.name, function.binary ? ", vload16(i, y)" : "", function.binary ? ", y[k]" : "");

  using kiln::test::argument;
  Context& context = current_context();
  const BufferRef x = kiln::test::upload(context, at.x), y = kiln::test::upload(context, at.y);
  const BufferRef results = context.allocate(2 * x->bytes);
  context.launch(*context.kernels({&source, 1})[0], std::vector{argument(x), argument(y), argument(results)},
                 std::ssize(at.x) / 16, 0);
  std::vector<float> values(2 * at.x.size());
  context.download(*results, 0, std::as_writable_bytes(std::span(values)));
  return values;
}

void check_functions(uint32_t stride) {
  const Samples at = samples(stride);
  for (const Function& function : functions) {
    const std::vector<float> found = evaluate(function, at);
    double worst = 0;
    size_t place = 0, other_bits = 0;
    for (size_t k = 0; k < at.x.size(); ++k) {
      const float wide = found[k], narrow = found[at.x.size() + k];
      other_bits +=
          std::bit_cast<uint32_t>(wide) != std::bit_cast<uint32_t>(narrow) && !(std::isnan(wide) && std::isnan(narrow));
      const double error = ulp_error(wide, function.exact(at.x[k], at.y[k]));
      if (error > worst) worst = error, place = k;
    }
    INFO(fmt::format("{}: {:.2f} ulp, where {} and {} give {}", function.name, worst, at.x[place], at.y[place],
                     found[place]));
    CHECK(worst <= function.bound);
    CHECK(other_bits == 0);
  }
}

}  // namespace

TEST_CASE("each own function is within its bound, with the same bits at every width") { check_functions(16411); }

TEST_CASE("each own function is within its bound at 17 million points", "[large]") { check_functions(251); }

TEST_CASE("a part of a function, or a name that Kiln lacks, is left to the driver") {
  CHECK(own_function("horner", 4).empty());
  CHECK(own_function("atan", 4).empty());
  CHECK_FALSE(is_own_everywhere("atan"));
}

TEST_CASE("a GPU keeps its builtins, but for those that Kiln's beat") {
  CHECK(is_own_everywhere("erfc"));
  CHECK_FALSE(is_own_everywhere("exp"));
}
