// Small gradients vanish in f16. So the loss is multiplied by as much as the gradients can bear, which is found by
// trying: an overflow lowers the scale and costs that step. All of it is decided on the device.
#pragma once

#include "../nn/module.hpp"

namespace kiln::optim {

struct GradScalerOptions {
  double init_scale = 65536, growth_factor = 2, backoff_factor = 0.5;
  int64_t growth_interval = 2000;  // the steps in a row that must be finite
};

/// It takes effect as an optimiser's `scaler`.
class GradScaler {
 public:
  KILN_INLINE explicit GradScaler(GradScalerOptions options = {});

  /// As nn::value_and_grad(). The scale is taken out again, in f32 or f64. A gradient that overflowed is NaN, which no
  /// clipping hides.
  KILN_INLINE ValueAndGrad value_and_grad(nn::Module& module, const std::function<Array()>& loss) const;

  /// After a step whose gradients were all `finite`, or not.
  KILN_INLINE GradScaler updated(const Array& finite) const;

  Array scale;           // f32
  Array growth_tracker;  // i64: the finite steps since the scale last changed

 private:
  GradScalerOptions options_;
};

}  // namespace kiln::optim
