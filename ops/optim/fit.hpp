// Shuffled batches, and a ready training loop over them.
#pragma once

#include "optimizer.hpp"

namespace kiln::optim {

/// The numbers from 0 to `samples` - 1 in a random order, cut into batches to use with take(). The last may be short.
KILN_INLINE Arrays shuffled_batches(int64_t samples, int64_t batch_size);

struct Progress {
  int64_t epoch, batch, batches;  // the first two count from 1
  Array loss;                     // of this batch; reading it waits for the device
};

struct FitOptions {
  int64_t epochs = 1, batch_size = 32;
  std::function<void(const Progress&)> progress{};  // called after each step
};

/// Trains the optimiser's module on samples that lie along the first axis of `inputs` and `targets`. `loss` gives the
/// mean loss of a batch. Returns the mean loss of each epoch, and leaves the module in training mode.
KILN_INLINE std::vector<double> fit(Optimizer& optimizer,
                                    const std::function<Array(const Array& x, const Array& y)>& loss,
                                    const Array& inputs, const Array& targets, const FitOptions& options = {});

}  // namespace kiln::optim
