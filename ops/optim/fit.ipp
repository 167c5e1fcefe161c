#pragma once

#include "../../compiler/base/format.hpp"
#include "../../runtime/device/device.hpp"
#include "../core/creation.hpp"
#include "../core/run.hpp"
#include "../elementwise/elementwise.hpp"
#include "../indexing/indexing.hpp"
#include "../random/sampling.hpp"
#include "fit.hpp"

namespace kiln::optim {

KILN_INLINE Arrays shuffled_batches(int64_t samples, int64_t batch_size) {
  if (batch_size < 1) throw ShapeError(detail::formatted("shuffled_batches: cannot make batches of {}", batch_size));
  const Array order = random::permutation(samples);
  eval(order);
  Arrays batches;
  for (int64_t first = 0; first < samples; first += batch_size) {
    batches.push_back(order(range(first, first + std::min(batch_size, samples - first))));
  }
  return batches;
}

KILN_INLINE std::vector<double> fit(Optimizer& optimizer,
                                    const std::function<Array(const Array& x, const Array& y)>& loss,
                                    const Array& inputs, const Array& targets, const FitOptions& options) {
  if (inputs.ndim() == 0 || targets.ndim() == 0 || inputs.shape()[0] != targets.shape()[0] || inputs.shape()[0] == 0) {
    throw ShapeError(
        detail::formatted("fit: the inputs {} and the targets {} must have the same number of samples, one or more",
                          inputs.shape(), targets.shape()));
  }
  const int64_t samples = inputs.shape()[0];
  eval(inputs, targets);

  const DType widest = current_device().features().f64 ? f64 : f32;
  std::vector<double> history;
  for (int64_t epoch = 1; epoch <= options.epochs; ++epoch) {
    const Arrays batches = shuffled_batches(samples, options.batch_size);
    Array total = array({0}, widest);  // on the device, so that the loop waits once an epoch
    int64_t done = 0;
    for (const Array& batch : batches) {
      optimizer.module().train();  // at each step, since `progress` may validate
      auto [value, grads] =
          optimizer.value_and_grad([&] { return loss(take(inputs, batch, 0), take(targets, batch, 0)); });
      total = total + astype(value, widest) * (static_cast<double>(batch.size()) / static_cast<double>(samples));
      optimizer.step(std::move(grads), {value, total});
      if (options.progress) options.progress({epoch, ++done, std::ssize(batches), value});
    }
    history.push_back(total.item<double>());
  }
  return history;
}

}  // namespace kiln::optim
