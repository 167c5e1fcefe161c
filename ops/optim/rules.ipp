#pragma once

#include <cmath>
#include <limits>

#include "../../compiler/graph/format.hpp"
#include "../creation.hpp"
#include "../elementwise.hpp"
#include "../nn/functional.hpp"
#include "../reductions.hpp"
#include "rules.hpp"

namespace kiln::detail::rules {

struct Setting {
  std::string_view name;
  double value;
  double limit = std::numeric_limits<double>::infinity();
};

inline void check(std::string_view op, std::initializer_list<Setting> settings) {
  for (const auto& [name, value, limit] : settings) {
    if (!(value >= 0 && value < limit)) {
      throw Error(fmt::format("{}: {} must lie in [0, {}), and {} does not", op, name, limit, value));
    }
  }
}

inline Array decayed(const Array& g, const Array& p, double weight_decay) {
  return weight_decay == 0 ? g : g + weight_decay * p;
}

inline void follow(Array& average, const Array& latest, double memory) {
  average = memory * average + (1 - memory) * latest;
}

}  // namespace kiln::detail::rules

namespace kiln::optim {

KILN_INLINE SGD::SGD(nn::Module& module, SGDOptions options)
    : Optimizer(module, options.lr, std::vector<Slot>(options.momentum != 0 ? 1 : 0, {"momentum_buffer"}), false),
      options_(options) {
  detail::rules::check("SGD", {{"lr", lr}, {"momentum", options.momentum}, {"weight_decay", options.weight_decay}});
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    throw Error("SGD: nesterov needs a momentum, and no dampening");
  }
}

KILN_INLINE void SGD::update(Array& p, Array g, std::span<Array> slots, int64_t t) const {
  g = detail::rules::decayed(g, p, options_.weight_decay);
  if (options_.momentum != 0) {
    Array& velocity = slots[0];
    const Array push = options_.dampening == 0 ? g : (t == 1 ? 1 : 1 - options_.dampening) * g;
    velocity = options_.momentum * velocity + push;
    g = options_.nesterov ? g + options_.momentum * velocity : velocity;
  }
  p = p - lr * g;
}

KILN_INLINE RMSprop::RMSprop(nn::Module& module, RMSpropOptions options)
    : Optimizer(module, options.lr, slots_for(options)), options_(options) {
  detail::rules::check("RMSprop", {{"lr", lr},
                                   {"alpha", options.alpha, 1},
                                   {"eps", options.eps},
                                   {"weight_decay", options.weight_decay},
                                   {"momentum", options.momentum}});
}

KILN_INLINE auto RMSprop::slots_for(const RMSpropOptions& options) -> std::vector<Slot> {
  std::vector<Slot> slots{{"square_avg"}};
  if (options.centered) slots.push_back({"grad_avg"});
  if (options.momentum != 0) slots.push_back({"momentum_buffer"});
  return slots;
}

KILN_INLINE void RMSprop::update(Array& p, Array g, std::span<Array> slots, int64_t) const {
  using namespace detail::rules;
  g = decayed(g, p, options_.weight_decay);
  follow(slots[0], g * g, options_.alpha);
  if (options_.centered) follow(slots[1], g, options_.alpha);
  Array move = g / (sqrt(options_.centered ? slots[0] - slots[1] * slots[1] : slots[0]) + options_.eps);
  if (options_.momentum != 0) move = slots.back() = options_.momentum * slots.back() + move;
  p = p - lr * move;
}

KILN_INLINE Adagrad::Adagrad(nn::Module& module, AdagradOptions options)
    : Optimizer(module, options.lr, {{"sum", options.initial_accumulator_value}}), options_(options) {
  detail::rules::check("Adagrad", {{"lr", lr},
                                   {"lr_decay", options.lr_decay},
                                   {"weight_decay", options.weight_decay},
                                   {"initial_accumulator_value", options.initial_accumulator_value},
                                   {"eps", options.eps}});
}

KILN_INLINE void Adagrad::update(Array& p, Array g, std::span<Array> slots, int64_t t) const {
  g = detail::rules::decayed(g, p, options_.weight_decay);
  slots[0] = slots[0] + g * g;
  p = p - lr / (1 + static_cast<double>(t - 1) * options_.lr_decay) * g / (sqrt(slots[0]) + options_.eps);
}

KILN_INLINE Adam::Adam(nn::Module& module, AdamOptions options)
    : Optimizer(module, options.lr, {{"exp_avg"}, {"exp_avg_sq"}}), options_(options) {
  detail::rules::check("Adam", {{"lr", lr},
                                {"beta1", options.beta1, 1},
                                {"beta2", options.beta2, 1},
                                {"eps", options.eps},
                                {"weight_decay", options.weight_decay}});
}

KILN_INLINE void Adam::update(Array& p, Array g, std::span<Array> slots, int64_t t) const {
  using namespace detail::rules;
  Array &m = slots[0], &v = slots[1];
  g = decayed(g, p, options_.weight_decay);
  follow(m, g, options_.beta1);
  follow(v, g * g, options_.beta2);
  const double m_bias = 1 - std::pow(options_.beta1, t), v_bias = 1 - std::pow(options_.beta2, t);
  p = p - lr / m_bias * m / (sqrt(v) * (1 / std::sqrt(v_bias)) + options_.eps);
}

KILN_INLINE AdamW::AdamW(nn::Module& module, AdamWOptions options)
    : Adam(module, {options.lr, options.beta1, options.beta2, options.eps}), weight_decay_(options.weight_decay) {
  detail::rules::check("AdamW", {{"weight_decay", options.weight_decay}});
}

KILN_INLINE void AdamW::update(Array& p, Array g, std::span<Array> slots, int64_t t) const {
  p = p * (1 - lr * weight_decay_);
  Adam::update(p, std::move(g), slots, t);
}

KILN_INLINE void clip_grad_value(Arrays& grads, double limit) {
  if (!(limit >= 0)) throw Error(fmt::format("clip_grad_value: the limit must be 0 or more, not {}", limit));
  for (Array& grad : grads) grad = clip(grad, -limit, limit);
}

KILN_INLINE Array clip_grad_norm(Arrays& grads, double max_norm) {
  if (!(max_norm >= 0)) throw Error(fmt::format("clip_grad_norm: the norm must be 0 or more, not {}", max_norm));
  Array squares = zeros({});
  for (const Array& grad : grads) squares = squares + sum(square(detail::widened(grad)));
  Array norm = sqrt(squares);
  const Array scale = minimum(max_norm / (norm + 1e-6), 1);
  for (Array& grad : grads) grad = astype(grad * scale, grad.dtype());
  return norm;
}

}  // namespace kiln::optim
