#pragma once

#include <cmath>
#include <numbers>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "schedules.hpp"
#include "settings.hpp"

namespace kiln::optim {

KILN_INLINE Schedule linear_warmup(double lr, int64_t steps) {
  detail::check_settings("linear_warmup", {{"lr", lr}, {"steps", static_cast<double>(steps)}});
  return
      [=](int64_t taken) { return taken < steps ? lr * static_cast<double>(taken) / static_cast<double>(steps) : lr; };
}

KILN_INLINE Schedule cosine_decay(double lr, int64_t steps, CosineOptions options) {
  detail::check_settings("cosine_decay", {{"lr", lr}, {"min_lr", options.min_lr}});
  if (options.warmup < 0 || options.warmup >= steps) {
    throw Error(
        detail::formatted("cosine_decay: a warm-up of {} steps must be 0 or more, and leave some of the {} in all",
                          options.warmup, steps));
  }
  return [=, rise = linear_warmup(lr, options.warmup)](int64_t taken) {
    if (taken <= options.warmup) return rise(taken);
    if (taken >= steps) return options.min_lr;
    const double done = static_cast<double>(taken - options.warmup) / static_cast<double>(steps - options.warmup);
    return std::lerp(options.min_lr, lr, (1 + std::cos(std::numbers::pi * done)) / 2);
  };
}

}  // namespace kiln::optim
