#pragma once

#include <cmath>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../core/creation.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "scaler.hpp"

namespace kiln::detail::loss_scaling {

// A run of bad batches must not take the scale to 0, from where it would never grow.
inline constexpr double least = 0x1p-24, most = 0x1p126;  // whose reciprocal is still a normal f32

}  // namespace kiln::detail::loss_scaling

namespace kiln::optim {

KILN_INLINE GradScaler::GradScaler(GradScalerOptions options) : options_(options) {
  using namespace detail::loss_scaling;
  const auto require = [](bool holds, std::string_view name, auto value, std::string_view range) {
    if (!holds) throw Error(detail::formatted("GradScaler: {} must be {}, not {}", name, range, value));
  };
  const auto [first, growth, backoff, interval] = options;
  require(first >= least && first <= most, "init_scale", first, "from 2^-24 to 2^126");
  require(growth >= 1 && growth <= most, "growth_factor", growth, "from 1 to 2^126");
  require(backoff > 0 && backoff <= 1, "backoff_factor", backoff, "above 0, and at most 1");
  require(interval >= 1, "growth_interval", interval, "1 or more");
  scale = array(std::vector{static_cast<float>(first)}, Shape{});
  growth_tracker = array(std::vector<int64_t>{0}, Shape{});
}

KILN_INLINE ValueAndGrad GradScaler::value_and_grad(nn::Module& module, const std::function<Array()>& loss) const {
  Array value;
  Arrays grads = nn::value_and_grad(module, [&] {
                   value = detail::typed(loss());
                   return is_float(value.dtype()) ? value * scale : value;
                 }).grads;
  const Array inverse = 1 / scale;
  for (Array& grad : grads) {
    if (detail::is_constant(grad, 0)) continue;
    const Array unscaled = grad * inverse;
    grad = where(isinf(unscaled), NAN, unscaled);
  }
  return {std::move(value), std::move(grads)};
}

KILN_INLINE GradScaler GradScaler::updated(const Array& finite) const {
  using namespace detail::loss_scaling;
  const Array streak = growth_tracker + 1, grows = streak >= options_.growth_interval;
  const Array factor = where(finite, where(grows, options_.growth_factor, 1), options_.backoff_factor);
  GradScaler next = *this;
  next.scale = clip(scale * factor, least, most);
  next.growth_tracker = where(finite && !grows, streak, 0);
  return next;
}

}  // namespace kiln::optim
