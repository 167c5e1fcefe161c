// What the training steps share.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "../harness/bench.hpp"

namespace bench {

/// The mean over all labels, from primitives.
inline Array mean_cross_entropy(const Array& logits, const Array& labels) {
  return -kiln::mean(kiln::sum(kiln::log_softmax(logits) * kiln::one_hot(labels, logits.shape()[-1]), -1));
}

inline std::vector<int64_t> random_labels(int64_t count, int64_t classes, std::mt19937& generator) {
  std::vector<int64_t> labels(static_cast<size_t>(count));
  for (int64_t& label : labels) label = std::uniform_int_distribution<int64_t>(0, classes - 1)(generator);
  return labels;
}

/// Repeats the first `period` values to the end. A step is checked on a batch of few distinct samples: it runs the very
/// kernels that are timed, yet the host has to work out only those few.
template <class T>
std::vector<T> repeating(std::vector<T> values, size_t period) {
  for (size_t i = period; i < values.size(); ++i) values[i] = values[i - period];
  return values;
}

/// Everything that a step evaluates: the weights, the optimiser's state and the loss.
inline Arrays step_results(const Arrays& weights, const Arrays& state, const Array& loss) {
  Arrays results = weights;
  results.insert(results.end(), state.begin(), state.end());
  results.push_back(loss);
  return results;
}

}  // namespace bench
