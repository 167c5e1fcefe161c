// Learning rates as functions of the steps that were taken. They have no state, so a run resumes where it stopped.
#pragma once

#include <cstdint>
#include <functional>

#include "../../compiler/base/linkage.hpp"

namespace kiln::optim {

/// The rate for the step that follows so many.
using Schedule = std::function<double(int64_t steps)>;

/// Rises in a line from 0 to `lr` over `steps`, and stays there.
KILN_INLINE Schedule linear_warmup(double lr, int64_t steps);

struct CosineOptions {
  int64_t warmup = 0;  // so many of the steps go to a linear_warmup()
  double min_lr = 0;
};

/// Falls along half a cosine from `lr` to `min_lr`, which it reaches after `steps` in all, and stays there.
KILN_INLINE Schedule cosine_decay(double lr, int64_t steps, CosineOptions options = {});

}  // namespace kiln::optim
