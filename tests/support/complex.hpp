// Complex arrays held against the host's numbers, and their gradients against finite differences.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <kiln/kiln.hpp>
#include <vector>

#include "catch.hpp"

namespace kiln::test {

using Complex = std::complex<double>;
using Complexes = std::vector<Complex>;

inline Complexes on_host(const Array& z) { return z.to_vector<Complex>(); }

/// Numbers near the unit circle that follow no pattern; for a real dtype, their real parts.
inline Array irregular(const Shape& shape, DType dtype = complex64, double seed = 1) {
  Complexes numbers;
  std::vector<double> reals;
  for (int64_t count = 0; count < shape.elements(); ++count) {
    const double k = seed + static_cast<double>(count);
    reals.push_back(numbers.emplace_back(std::polar(1 + 0.3 * std::sin(seed * k), 0.7 * k * k + seed)).real());
  }
  return is_complex(dtype) ? array(numbers, shape, dtype) : array(reals, shape, dtype);
}

/// Each element may be off by `tolerance` times the largest.
inline void check_numbers(const Array& actual, const Shape& shape, const Complexes& expected, double tolerance = 1e-5) {
  REQUIRE(actual.shape() == shape);
  const Complexes found = on_host(actual);
  REQUIRE(found.size() == expected.size());
  double largest = 0;
  for (const Complex z : expected) largest = std::max(largest, std::abs(z));
  const auto close = [&](Complex a, Complex b) { return std::abs(a - b) <= tolerance * largest; };
  const auto [ours, theirs] = std::ranges::mismatch(found, expected, close);
  INFO("element " << ours - found.begin() << " is " << (ours == found.end() ? 0 : *ours) << ", not "
                  << (ours == found.end() ? 0 : *theirs));
  CHECK((ours == found.end()));
}

/// Of a weighted sum of the elements of f(x), along two directions. A linear f takes a large step.
inline void check_slopes(const std::function<Array(const Array&)>& f, const Array& x, double step = 1e-2) {
  const Array weights = irregular(f(x).shape(), complex64, 2);
  const Array gradient =
      value_and_grad([&](const Arrays& at) { return sum((f(at[0]) * weights).real()); }, {x}).grads[0];
  REQUIRE(gradient.dtype() == x.dtype());
  const Complexes point = on_host(x), slopes = on_host(gradient), factors = on_host(weights);
  for (const double seed : {3, 4}) {
    const Complexes direction = on_host(irregular(x.shape(), x.dtype(), seed));
    const auto loss = [&](double by) {
      Complexes moved;
      std::vector<double> reals;
      for (size_t k = 0; k < point.size(); ++k)
        reals.push_back(moved.emplace_back(point[k] + by * direction[k]).real());
      const Complexes y =
          on_host(f(is_complex(x.dtype()) ? array(moved, x.shape(), x.dtype()) : array(reals, x.shape(), x.dtype())));
      double total = 0;
      for (size_t k = 0; k < y.size(); ++k) total += (y[k] * factors[k]).real();
      return total;
    };
    double slope = 0, size = 0;
    for (size_t k = 0; k < point.size(); ++k) {
      slope += (std::conj(slopes[k]) * direction[k]).real();
      size += std::norm(slopes[k]);
    }
    CHECK(std::abs((loss(step) - loss(-step)) / (2 * step) - slope) < 1e-2 * std::sqrt(size));
  }
}

}  // namespace kiln::test
