#include "families.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace kiln::tool {
namespace {

using Numbers = std::vector<double>;
using Trials = std::vector<Trial>;

template <class Function>
Numbers tabulated(int64_t count, Function function) {
  Numbers numbers;
  for (int64_t i = 0; i < count; ++i) numbers.push_back(static_cast<double>(function(i)));
  return numbers;
}

template <class Function>
double total(int64_t count, Function function) {
  const Numbers terms = tabulated(count, function);
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

/// The same numbers on the host and on the device: sixteenths from -1 to 1, which every float type holds, and whose
/// sums and products f32 adds up exactly.
struct Sample {
  explicit Sample(const Shape& shape, DType dtype = f32)
      : host(tabulated(shape.elements(),
                       [&](int64_t i) { return double((i + shape[0]) * 7919 % 10007 % 33 - 16) / 16; })),
        device(array(host, shape, dtype)) {}

  double operator[](int64_t i) const { return host[static_cast<size_t>(i)]; }

  Numbers host;
  Array device;
};

Trials maps() {
  constexpr int64_t rows = 37, columns = 101;
  const Sample x({rows, columns}), y({columns, rows}), bias({columns});
  const auto affine = [&](int64_t i) { return x[i] * y[i % columns * rows + i / columns] + bias[i % columns]; };
  return {{x.device * transpose(y.device) + bias.device, tabulated(rows * columns, affine)}};
}

Trials functions() {
  const Sample x({4099});
  const Array& a = x.device;
  const auto host = [&](int64_t i) {
    return std::exp(x[i]) + std::log(x[i] + 2) + std::sin(50 * x[i]) + std::tanh(x[i]) + std::erf(x[i]);
  };
  return {{exp(a) + log(a + 2) + sin(50 * a) + tanh(a) + erf(a), tabulated(4099, host), 1e-5}};
}

Trials integers() {
  const Array wide = arange(1000, i64) * 0x100000001;
  return {{wide % 1000003, tabulated(1000, [](int64_t i) { return i * 0x100000001 % 1000003; })},
          {astype(wide, u8) * 3, tabulated(1000, [](int64_t i) { return i * 3 % 256; })}};
}

Trials squares_in(DType dtype, double tolerance) {
  const Sample x({4096}, dtype);
  return {{x.device * x.device + x.device, tabulated(4096, [&](int64_t i) { return x[i] * x[i] + x[i]; }), tolerance}};
}

Trials rows() {
  Trials trials;
  for (const Shape& shape : {Shape{300, 64}, Shape{3, 50257}}) {
    const Sample x(shape);
    const int64_t length = shape[1];
    const Numbers sums = tabulated(
        shape[0], [&](int64_t row) { return total(length, [&](int64_t k) { return std::exp(x[row * length + k]); }); });
    const auto share = [&](int64_t i) { return std::exp(x[i]) / sums[i / length] * double(length); };
    trials.push_back({softmax(x.device) * length, tabulated(shape.elements(), share), 1e-4});
  }
  return trials;
}

Trials reductions() {
  constexpr int64_t side = 1024;
  const Sample x({side, side});
  const auto column = [&](int64_t j) { return total(side, [&](int64_t i) { return x[i * side + j]; }); };
  return {{sum(x.device), {total(side * side, [&](int64_t i) { return x[i]; })}},
          {sum(x.device, 0), tabulated(side, column)},
          {argmax(x.device), {double(std::ranges::max_element(x.host) - x.host.begin())}}};
}

Trials running_totals() {
  const Sample x({1 << 20});
  Numbers totals(x.host.size());
  std::partial_sum(x.host.begin(), x.host.end(), totals.begin());
  return {{cumsum(x.device), totals}};
}

Trials sorts() {
  const Sample x({20011});
  Numbers sorted = x.host;
  std::ranges::sort(sorted);
  // Long enough that the first few are selected without a sort. Each number from 0 is there once.
  constexpr int64_t length = 100003;
  const Array shuffled = array(tabulated(length, [](int64_t i) { return i * 7919 % length; }), f32);
  return {{sort(x.device), sorted}, {topk(shuffled, 3).values, {length - 1, length - 2, length - 3}}};
}

Trials indices() {
  constexpr int64_t count = 5000, places = 97;
  const Sample x({count});
  const Array where = arange(count) * 31 % places;
  Numbers sums(places), squares(places);
  for (int64_t i = 0; i < count; ++i) {
    sums[i * 31 % places] += x[i];
    squares[i * 31 % places] += x[i] * x[i];
  }
  const sparse::Csr matrix(where, arange(count), x.device, {places, count});
  return {{take(x.device, where, 0), tabulated(count, [&](int64_t i) { return x[i * 31 % places]; })},
          {index_add(zeros({places}), where, x.device), sums},
          {sparse::matmul(matrix, x.device), squares}};
}

Trial product(int64_t m, int64_t n, int64_t k, DType dtype = f32, double tolerance = 0) {
  const Sample a({m, k}, dtype), b({k, n}, dtype);
  const auto dot = [&](int64_t i) { return total(k, [&](int64_t t) { return a[i / n * k + t] * b[t * n + i % n]; }); };
  return {matmul(a.device, b.device), tabulated(m * n, dot), tolerance};
}

Trials convolutions() {
  constexpr int64_t images = 4, channels = 8, side = 18, filters = 16, inner = side - 2;
  const Sample x({images, channels, side, side}), w({filters, channels, 3, 3});
  const auto pixel = [&](int64_t i) {
    const int64_t image = i / (filters * inner * inner), filter = i / (inner * inner) % filters;
    const int64_t corner = image * channels * side * side + i / inner % inner * side + i % inner;
    return total(channels * 9, [&](int64_t t) {
      return x[corner + t / 9 * side * side + t / 3 % 3 * side + t % 3] * w[filter * channels * 9 + t];
    });
  };
  return {{conv2d(x.device, w.device), tabulated(images * filters * inner * inner, pixel)}};
}

/// Causal, and so large that the scores are not stored. The host computes one row in every `stride`.
Trial attention(DType dtype, double tolerance) {
  constexpr int64_t heads = 24, length = 300, features = 64, rows = heads * length, stride = 131;
  const Sample x({3, rows, features}, dtype);
  const auto q = [&](int64_t row, int64_t t) { return x[row * features + t]; };
  const auto k = [&](int64_t row, int64_t t) { return q(rows + row, t); };
  const auto v = [&](int64_t row, int64_t t) { return q(2 * rows + row, t); };
  Numbers expected;
  for (int64_t row = 0; row < rows; row += stride) {
    const int64_t seen = row % length + 1, first = row + 1 - seen;
    const Numbers weights = tabulated(seen, [&](int64_t j) {
      return std::exp(total(features, [&](int64_t t) { return q(row, t) * k(first + j, t); }) / 2);
    });
    const double whole = total(seen, [&](int64_t j) { return weights[j]; });
    for (int64_t t = 0; t < features; ++t)
      expected.push_back(total(seen, [&](int64_t j) { return weights[j] * v(first + j, t); }) / whole);
  }
  const Array qkv = reshape(x.device, {3, heads, length, features});
  const Array result = nn::scaled_dot_product_attention(qkv(0), qkv(1), qkv(2), {.causal = true, .scale = 0.5});
  return {reshape(result, {rows, features})(range(0, rows, stride)), expected, tolerance};
}

Trials loops() {
  constexpr int64_t steps = 20, batch = 4, width = 128;
  const Sample inputs({steps, batch, width}), weights({width, width});
  Numbers state(batch * width);
  for (int64_t step = 0; step < steps; ++step) {
    state = tabulated(batch * width, [&](int64_t i) {
      const auto term = [&](int64_t t) { return state[i - i % width + t] * weights[t * width + i % width]; };
      return std::tanh(total(width, term) / 64 + inputs[step * batch * width + i]);
    });
  }
  const auto body = [&](const Arrays& carry, const Arrays& input) {
    return ScanResult{{tanh(matmul(carry[0], weights.device) / 64 + input[0])}, {}};
  };
  return {{scan(body, {zeros({batch, width})}, {inputs.device}).carry[0], state, 1e-4}};
}

Trials random_numbers() {
  const Array x = random::normal({1 << 16});
  return {{mean(x), {0}, 0.05}, {mean(x * x), {1}, 0.05}};
}

/// They would go into one launch, if it could have any number of arguments.
Trials many_arrays() {
  Trials trials;
  for (int64_t k = 1; k <= 200; ++k) {
    const Sample x({4 * k});
    trials.push_back({x.device * k, tabulated(4 * k, [&](int64_t i) { return x[i] * double(k); })});
  }
  return trials;
}

constexpr std::array<Family, 18> families{{
    {"maps", maps},
    {"functions", functions},
    {"integers", integers},
    {"f16", [] { return squares_in(f16, 1e-3); }},
    {"bf16", [] { return squares_in(bf16, 1e-2); }},
    {"f64", [] { return squares_in(f64, 0); }, true},
    {"rows", rows},
    {"reductions", reductions},
    {"running totals", running_totals},
    {"sorts", sorts},
    {"indices", indices},
    {"products",
     [] {
       return Trials{product(256, 256, 256), product(1, 301, 1000), product(33, 17, 4099)};
     }},
    {"f16 products", [] { return Trials{product(128, 128, 128, f16, 1e-3)}; }},
    {"convolutions", convolutions},
    {"chains",
     [] {
       return Trials{attention(f32, 1e-4), attention(f16, 1e-2)};
     }},
    {"loops", loops},
    {"random numbers", random_numbers},
    {"many arrays", many_arrays},
}};

}  // namespace

std::span<const Family> kernel_families() { return families; }

std::string first_mistake(const Family& family) {
  const Trials trials = family.trials();
  Arrays results;
  for (const Trial& trial : trials) results.push_back(trial.result);
  eval(results);
  for (const auto& [result, expected, tolerance] : trials) {
    const Numbers found = result.to_vector<double>();
    for (size_t i = 0; i < expected.size(); ++i) {
      if (std::abs(found.at(i) - expected[i]) <= tolerance * std::max(std::abs(expected[i]), 1.0)) continue;
      return fmt::format("element {} of {} is {}, not {}", i, result.shape(), found[i], expected[i]);
    }
  }
  return {};
}

}  // namespace kiln::tool
