// Programs with a large matrix in their middle, as users write them.
#pragma once

#include <cmath>
#include <functional>
#include <kiln/kiln.hpp>

namespace kiln::test {

using ChainProgram = std::function<Arrays(const Arrays&)>;

inline Array scores_of(const Array& q, const Array& k) {
  return matmul(q, swapaxes(k, -1, -2)) * (1 / std::sqrt(static_cast<double>(q.shape()[-1])));
}

/// How far each key lies behind each query. The last query stands at the last key.
inline Array lag_of(const Array& scores) {
  const int64_t queries = scores.shape()[-2], keys = scores.shape()[-1];
  return arange(queries)(_, newaxis) + (keys - queries) - arange(keys);
}

inline Array causally(const Array& scores) { return where(lag_of(scores) >= 0, scores, -INFINITY); }

inline Array softmax_by_hand(const Array& x) {
  const Array powers = exp(x - max(x, -1, keepdims));
  return powers / sum(powers, -1, keepdims);
}

inline Arrays attention(const Arrays& x) { return {matmul(softmax(scores_of(x[0], x[1])), x[2])}; }
inline Arrays causal_attention(const Arrays& x) { return {matmul(softmax(causally(scores_of(x[0], x[1]))), x[2])}; }
inline Arrays biased_attention(const Arrays& x) {
  return {matmul(softmax(causally(scores_of(x[0], x[1]) + x[3])), x[2])};
}

/// Its result, and the gradients of a weighted sum of that.
inline ChainProgram with_gradients(const ChainProgram& program) {
  return [=](const Arrays& inputs) {
    Array out;
    const auto loss = [&](const Arrays& x) {
      out = program(x)[0];
      return sum(out * astype(reshape(arange(out.size()) % 7 - 3, out.shape()), out.dtype()));
    };
    Arrays results = value_and_grad(loss, inputs).grads;
    results.insert(results.begin(), out);
    return results;
  };
}

}  // namespace kiln::test
