#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "../../compiler/base/format.hpp"
#include "../core/creation.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/elementwise.hpp"
#include "../nn/functional.hpp"
#include "../reduce/reductions.hpp"
#include "../reduce/statistics.hpp"
#include "rules.hpp"
#include "settings.hpp"

namespace kiln::detail::rules {

inline Array decayed(const Array& g, const Array& p, double weight_decay) {
  return weight_decay == 0 ? g : g + weight_decay * p;
}

/// 0 at the first step, and 1 at the others.
inline double past_first(double t) { return std::min(t - 1, 1.0); }
inline Array past_first(const Array& t) { return minimum(t - 1, 1); }

/// 1 - memory^t: how much of an average that started at 0 is made of what it has followed.
inline double filled_share(double memory, double t) { return 1 - std::pow(memory, t); }
inline Array filled_share(double memory, const Array& t) { return -expm1(t * std::log(memory)); }

inline void follow(Array& average, const Array& latest, double memory) {
  average = memory * average + (1 - memory) * latest;
}

/// The smallest number that has all the digits of the dtype of `x`, which is f32 or f64.
inline double least_normal(const Array& x) {
  return x.dtype() == f64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
}

/// Makes `squares` into `keep * squares + weight * g * g`, and gives the root of that, to which the caller adds `eps`.
/// The root always fits the dtype. Where its square overflows, or vanishes with no eps to hide that, `squares` holds
/// the root itself, marked by a minus sign.
inline Array add_square(Array& squares, double keep, double weight, const Array& g, double eps) {
  const Array before = where(signbit(squares), -squares, sqrt(squares));
  Array root = hypot(std::sqrt(keep) * before, std::sqrt(weight) * g);
  const Array squared = square(root);
  Array fits = isfinite(squared);
  if (eps < 1000 * std::sqrt(least_normal(g))) fits = fits & (squared >= least_normal(g));
  squares = where(fits, squared, -root);
  return root;
}

/// `x / (root + eps)`, which is 0 where no gradient has come yet, whatever eps is.
inline Array normalised(const Array& x, const Array& root, double eps) {
  return x / (root + std::max(eps, least_normal(x)));
}

/// `sqrt(root * root - mean * mean)`. A difference that is lost in rounding counts as one rounding, since 0 would make
/// the step as large as 1 / eps.
inline Array deviation(const Array& root, const Array& mean) {
  const double rounding = root.dtype() == f64 ? 0x1p-53 : 0x1p-24;
  const Array size = abs(mean);
  return sqrt(maximum(root - size, rounding * root)) * sqrt(root + size);
}

/// Of arrays that `dtype` holds. f64 has room for the square of any f32, and then one sum for each array will do, where
/// norm() takes three, and so more launches.
inline Array joint_norm(const Arrays& arrays, DType dtype) {
  const auto has_f64 = [](const Array& x) { return node_of(typed(x)).context()->target().f64; };
  const bool by_squares = dtype == f32 && current_context().target().f64 && std::ranges::all_of(arrays, has_f64);
  Array total = zeros({}, by_squares ? f64 : f32);
  for (const Array& x : arrays) {
    if (is_constant(x, 0)) continue;  // as that of a frozen parameter is
    total = by_squares ? total + sum(square(astype(x, f64))) : hypot(total, norm(widened(x)));
  }
  return by_squares ? sqrt(total) : total;
}

inline Metadata description(std::string_view rule, std::initializer_list<NumberSetting> options) {
  Metadata text{{"rule", std::string(rule)}};
  for (const NumberSetting& option : options) text.emplace(option.name, fmt::to_string(option.value));
  return text;
}

}  // namespace kiln::detail::rules

namespace kiln::optim {

KILN_INLINE SGD::SGD(nn::Module& module, SGDOptions options)
    : Optimizer(module, options.lr, std::vector<Slot>(options.momentum != 0 ? 1 : 0, {"momentum_buffer"}), false),
      options_(options) {
  detail::check_settings("SGD", {{"lr", lr}, {"momentum", options.momentum}, {"weight_decay", options.weight_decay}});
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    throw Error("SGD: nesterov needs a momentum, and no dampening");
  }
}

KILN_INLINE Metadata SGD::describe_rule() const {
  return detail::rules::description("SGD", {{"momentum", options_.momentum},
                                            {"dampening", options_.dampening},
                                            {"weight_decay", options_.weight_decay},
                                            {"nesterov", options_.nesterov ? 1.0 : 0.0}});
}

KILN_INLINE void SGD::update(Array& p, Array g, std::span<Array> slots, int64_t t) const {
  g = detail::rules::decayed(g, p, weight_decay_or(options_.weight_decay));
  if (options_.momentum != 0) {
    Array& velocity = slots[0];
    const auto share = [&](const auto& step) { return 1 - options_.dampening * detail::rules::past_first(step); };
    const Array push = options_.dampening == 0 ? g : of_step(t, share) * g;
    velocity = options_.momentum * velocity + push;
    g = options_.nesterov ? g + options_.momentum * velocity : velocity;
  }
  p = p - lr * g;
}

KILN_INLINE RMSprop::RMSprop(nn::Module& module, RMSpropOptions options)
    : Optimizer(module, options.lr, slots_for(options)), options_(options) {
  detail::check_settings("RMSprop", {{"lr", lr},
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

KILN_INLINE Metadata RMSprop::describe_rule() const {
  return detail::rules::description("RMSprop", {{"alpha", options_.alpha},
                                                {"eps", options_.eps},
                                                {"weight_decay", options_.weight_decay},
                                                {"momentum", options_.momentum},
                                                {"centered", options_.centered ? 1.0 : 0.0}});
}

KILN_INLINE void RMSprop::update(Array& p, Array g, std::span<Array> slots, int64_t) const {
  using namespace detail::rules;
  g = decayed(g, p, weight_decay_or(options_.weight_decay));
  const Array root = add_square(slots[0], options_.alpha, 1 - options_.alpha, g, options_.eps);
  if (options_.centered) follow(slots[1], g, options_.alpha);
  Array move = normalised(g, options_.centered ? deviation(root, slots[1]) : root, options_.eps);
  if (options_.momentum != 0) move = slots.back() = options_.momentum * slots.back() + move;
  p = p - lr * move;
}

KILN_INLINE Adagrad::Adagrad(nn::Module& module, AdagradOptions options)
    : Optimizer(module, options.lr, {{"sum", options.initial_accumulator_value}}), options_(options) {
  detail::check_settings("Adagrad", {{"lr", lr},
                                     {"lr_decay", options.lr_decay},
                                     {"weight_decay", options.weight_decay},
                                     {"initial_accumulator_value", options.initial_accumulator_value},
                                     {"eps", options.eps}});
}

KILN_INLINE Metadata Adagrad::describe_rule() const {
  return detail::rules::description("Adagrad", {{"lr_decay", options_.lr_decay},
                                                {"weight_decay", options_.weight_decay},
                                                {"initial_accumulator_value", options_.initial_accumulator_value},
                                                {"eps", options_.eps}});
}

KILN_INLINE void Adagrad::update(Array& p, Array g, std::span<Array> slots, int64_t t) const {
  using namespace detail::rules;
  g = decayed(g, p, weight_decay_or(options_.weight_decay));
  const Array root = add_square(slots[0], 1, 1, g, options_.eps);
  const auto rate = [&](const auto& step) { return lr / (1 + (step - 1) * options_.lr_decay); };
  p = p - of_step(t, rate) * normalised(g, root, options_.eps);
}

KILN_INLINE Adam::Adam(nn::Module& module, AdamOptions options)
    : Optimizer(module, options.lr, {{"exp_avg"}, {"exp_avg_sq"}}), options_(options) {
  detail::check_settings("Adam", {{"lr", lr},
                                  {"beta1", options.beta1, 1},
                                  {"beta2", options.beta2, 1},
                                  {"eps", options.eps},
                                  {"weight_decay", options.weight_decay}});
}

KILN_INLINE Metadata Adam::describe_rule() const {
  return detail::rules::description("Adam", {{"beta1", options_.beta1},
                                             {"beta2", options_.beta2},
                                             {"eps", options_.eps},
                                             {"weight_decay", options_.weight_decay}});
}

KILN_INLINE void Adam::update(Array& p, Array g, std::span<Array> slots, int64_t t) const {
  descend(p, detail::rules::decayed(g, p, weight_decay_or(options_.weight_decay)), slots, t);
}

KILN_INLINE void Adam::descend(Array& p, const Array& g, std::span<Array> slots, int64_t t) const {
  using namespace detail::rules;
  Array &m = slots[0], &v = slots[1];
  follow(m, g, options_.beta1);
  const Array root = add_square(v, options_.beta2, 1 - options_.beta2, g, options_.eps);
  const auto root_bias = [&](const auto& step) {
    using std::sqrt;
    return sqrt(filled_share(options_.beta2, step));
  };
  const auto rate = [&](const auto& step) { return lr * root_bias(step) / filled_share(options_.beta1, step); };
  const auto floor = [&](const auto& step) { return options_.eps * root_bias(step) + least_normal(m); };
  p = p - of_step(t, rate) * (m / (root + of_step(t, floor)));
}

KILN_INLINE AdamW::AdamW(nn::Module& module, AdamWOptions options)
    : Adam(module, {options.lr, options.beta1, options.beta2, options.eps}), weight_decay_(options.weight_decay) {
  detail::check_settings("AdamW", {{"weight_decay", options.weight_decay}});
}

KILN_INLINE Metadata AdamW::describe_rule() const {
  Metadata text = detail::rules::description("AdamW", {{"weight_decay", weight_decay_}});
  text.merge(Adam::describe_rule());
  return text;
}

KILN_INLINE void AdamW::update(Array& p, Array g, std::span<Array> slots, int64_t t) const {
  p = p * (1 - lr * weight_decay_or(weight_decay_));
  descend(p, g, slots, t);
}

KILN_INLINE void clip_grad_value(Arrays& grads, double limit) {
  if (!(limit >= 0)) throw Error(detail::formatted("clip_grad_value: the limit must be 0 or more, not {}", limit));
  for (Array& grad : grads) grad = clip(grad, -limit, limit);
}

KILN_INLINE Array clip_grad_norm(Arrays& grads, double max_norm) {
  if (!(max_norm >= 0)) throw Error(detail::formatted("clip_grad_norm: the norm must be 0 or more, not {}", max_norm));
  if (grads.empty()) return zeros({});
  const DType dtype = std::ranges::count(grads, f64, &Array::dtype) > 0 ? f64 : f32;
  const Array norm = detail::rules::joint_norm(grads, dtype);
  // The scale itself may be too small for the dtype, so its root is applied twice.
  const Array root = astype(where(norm <= max_norm, 1, std::sqrt(max_norm) / sqrt(norm)), dtype);
  for (Array& grad : grads) grad = astype(grad * root * root, grad.dtype());
  return astype(norm, dtype);
}

}  // namespace kiln::optim
