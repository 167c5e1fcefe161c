#include "check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <stdexcept>

namespace bench {
namespace {

double dot(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

Vector gather(const Array& x, const std::vector<int64_t>& positions) {
  if (positions.empty()) return {};
  return to_host(kiln::take(kiln::reshape(x, {-1}), kiln::array(positions), 0));
}

void check_size(std::string_view what, const Vector& found, const Vector& expected) {
  if (found.size() == expected.size()) return;
  throw std::runtime_error(fmt::format("wrong {}: {} elements, not {}", what, found.size(), expected.size()));
}

}  // namespace

Vector to_host(const Array& x) {
  if (x.dtype() == kiln::f64) return x.to_vector<double>();
  const std::vector<float> values = x.to_vector<float>();
  return {values.begin(), values.end()};
}

Vectors to_host(const Arrays& arrays) {
  Vectors vectors;
  for (const Array& x : arrays) vectors.push_back(to_host(x));
  return vectors;
}

void check_close(std::string_view what, const Vector& found, const Vector& expected, double tolerance, double strays) {
  check_size(what, found, expected);
  auto allowed = static_cast<int64_t>(strays * static_cast<double>(found.size()));
  const double typical = std::sqrt(dot(expected, expected) / static_cast<double>(expected.size()));
  for (size_t i = 0; i < found.size(); ++i) {
    if (std::abs(found[i] - expected[i]) <= tolerance * std::max(std::abs(expected[i]), typical)) continue;
    if (allowed-- > 0) continue;
    throw std::runtime_error(
        fmt::format("wrong {}: value {} of {} is {:.7g}, not {:.7g}", what, i, found.size(), found[i], expected[i]));
  }
}

void check_norm(std::string_view what, const Vector& found, const Vector& expected, double tolerance) {
  check_size(what, found, expected);
  double squares = 0;
  for (size_t i = 0; i < found.size(); ++i) squares += (found[i] - expected[i]) * (found[i] - expected[i]);
  const double error = std::sqrt(squares / dot(expected, expected));
  if (error <= tolerance) return;
  throw std::runtime_error(fmt::format("wrong {}: off by {:.3g} of its norm, more than {}", what, error, tolerance));
}

void Reader::fetch() {
  for (size_t i = 0; i < inputs_.size(); ++i) values_.push_back(gather(inputs_[i], positions_[i]));
}

void check_sample(const Array& result, const Arrays& inputs, const Reference& reference, double tolerance) {
  constexpr size_t fewest = 4, most = 4096;
  constexpr int64_t most_reads = 1 << 21;
  std::mt19937_64 generator(1);
  std::uniform_int_distribution<int64_t> anywhere(0, result.size() - 1);

  Reader read(inputs);
  std::vector<int64_t> positions;
  while (positions.size() < fewest || (positions.size() < most && read.reads() < most_reads)) {
    positions.push_back(positions.empty() ? 0 : positions.size() == 1 ? anywhere.max() : anywhere(generator));
    reference(read, positions.back());
  }
  read.fetch();
  Vector expected;
  for (const int64_t position : positions) expected.push_back(reference(read, position));
  check_close("sample of the result", gather(result, positions), expected, tolerance);
}

void check_gradients(const std::function<double(const Vectors&)>& loss, Vectors at, const Vectors& gradients,
                     double noise) {
  std::mt19937_64 generator(1);
  const double base = loss(at);
  for (size_t k = 0; k < at.size(); ++k) {
    const Vector start = at[k];
    const Vector& gradient = gradients[k];
    const auto check_along = [&](const Vector& direction, double allowed) {
      const double step = 1e-5 / std::sqrt(dot(direction, direction));
      for (size_t i = 0; i < start.size(); ++i) at[k][i] = start[i] + step * direction[i];
      const double expected = (loss(at) - base) / step, found = dot(gradient, direction);
      if (std::abs(found - expected) <= allowed) return;
      throw std::runtime_error(fmt::format("wrong gradient {}: a slope is {:.5g}, not {:.5g}", k, found, expected));
    };

    const double square = dot(gradient, gradient);
    Vector signs(start.size());
    std::ranges::generate(signs, [&] { return generator() % 2 == 0 ? 1.0 : -1.0; });
    check_along(signs, noise * std::sqrt(square));
    check_along(gradient, 0.02 * square);
    at[k] = start;
  }
}

}  // namespace bench
