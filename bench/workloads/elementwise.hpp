// Element-wise formulas, written once for arrays on the device and for doubles on the host.
#pragma once

#include <cmath>
#include <vector>

#include "../harness/check.hpp"

namespace bench {

// Arrays find Kiln's functions of these names by their namespace.
using std::erf, std::exp, std::log, std::sqrt, std::tanh;

template <class T>
std::vector<T> gelu(const std::vector<T>& in) {
  const T& x = in[0];
  return {0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * x * x * x)))};
}

/// Checks `results` against the formula, applied to the elements of `inputs` that lie `offset` further on.
inline void check_elementwise(const Arrays& results, const Arrays& inputs, Vector (*formula)(const Vector&),
                              double tolerance = 1e-5, int64_t offset = 0) {
  for (size_t k = 0; k < results.size(); ++k) {
    const auto reference = [&](Reader& read, int64_t position) {
      Vector elements;
      for (size_t i = 0; i < inputs.size(); ++i) elements.push_back(read(i, position + offset));
      return formula(elements)[k];
    };
    check_sample(results[k], inputs, reference, tolerance);
  }
}

}  // namespace bench
