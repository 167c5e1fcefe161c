// What the models share: random data, and attention on [batch, heads, length, features].
#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "../../harness/bench.hpp"

namespace bench::models {

using namespace kiln;

inline Array noise(const Shape& shape, DType dtype = f32, double deviation = 1) {
  return stored(random::normal(shape, 0, deviation, dtype));
}

inline Array below(int64_t bound, const Shape& shape) { return stored(random::integers(shape, 0, bound, i64)); }

inline void for_inference(nn::Module& net, DType dtype) {
  net.to(dtype);
  net.eval();
  eval(net.parameters(), net.buffers());
}

/// What `make` gives is the same each time, so a check can make a model again. To keep a copy instead would stop the
/// first call from writing in place.
template <class Make>
auto from_seed(const Make& make) {
  random::seed(0);
  return make();
}

using Attend = std::function<Array(size_t layer, const Array& q, const Array& k, const Array& v)>;

inline Array attention(const Array& q, const Array& k, const Array& v, const std::optional<Array>& visible = {}) {
  const Array scores = matmul(q, swapaxes(k, -1, -2)) * (1 / std::sqrt(static_cast<double>(q.shape()[-1])));
  return matmul(softmax(visible ? where(*visible, scores, -INFINITY) : scores), v);
}

inline Array causal(size_t /*layer*/, const Array& q, const Array& k, const Array& v) {
  const Array positions = arange(q.shape()[2]);
  return attention(q, k, v, positions(_, newaxis) >= positions);
}

}  // namespace bench::models
