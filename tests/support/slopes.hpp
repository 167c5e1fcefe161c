// Gradients held against finite differences.
#pragma once

#include <cmath>
#include <functional>
#include <kiln/kiln.hpp>
#include <vector>

namespace kiln::test {

using Mapping = std::function<Array(const Array&)>;

/// The gradient of a weighted sum of f's elements, in which no two weights are equal.
inline Array weighted_gradient(const Mapping& f, const Array& x) {
  const auto weighted = [&](const Arrays& at) {
    const Array y = f(at[0]);
    std::vector<double> weights;
    for (int64_t k = 0; k < y.size(); ++k) weights.push_back(std::cos(static_cast<double>(k)));
    return sum(y * array(weights, y.shape()));
  };
  return value_and_grad(weighted, {x}).grads[0];
}

/// How far that gradient is, at worst, from central differences at the f64 array `x`. NaN if it holds one.
inline double gradient_error(const Mapping& f, const Array& x) {
  constexpr double step = 1e-6;
  const auto point = x.to_vector<double>(), slopes = weighted_gradient(f, x).to_vector<double>();
  const auto moved = [&](size_t along, double by) {
    std::vector<double> near = point;
    near[along] += by;
    double total = 0, k = 0;
    for (const double y : f(array(near, x.shape())).to_vector<double>()) total += y * std::cos(k++);
    return total;
  };
  double worst = 0;
  for (size_t k = 0; k < point.size() && !std::isnan(worst); ++k) {
    const double error = std::abs((moved(k, step) - moved(k, -step)) / (2 * step) - slopes[k]);
    if (!(error <= worst)) worst = error;
  }
  return worst;
}

}  // namespace kiln::test
