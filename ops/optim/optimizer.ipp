#pragma once

#include "../../compiler/base/format.hpp"
#include "../../runtime/device/device.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../core/creation.hpp"
#include "../core/primitives.hpp"
#include "../core/run.hpp"
#include "../elementwise/elementwise.hpp"
#include "../nn/functional.hpp"
#include "../nn/state_fit.hpp"
#include "optimizer.hpp"

namespace kiln::detail::optimizer_state {

inline std::string key_of(size_t parameter, std::string_view name) {
  return fmt::format("state.{}.{}", parameter, name);
}

/// PyTorch counts steps in f32, which serves while the count is exact in it.
inline Array step_count(int64_t steps) {
  return steps <= 1 << 24 ? array(std::vector{static_cast<float>(steps)}, Shape{}) : array(std::vector{steps}, Shape{});
}

KILN_INLINE int64_t steps_behind(size_t keys, std::optional<int64_t> count) {
  return keys > 1 ? std::max<int64_t>(count.value_or(1), 1) : 0;
}

}  // namespace kiln::detail::optimizer_state

namespace kiln::optim {

KILN_INLINE Optimizer::Optimizer(nn::Module& module, double lr, std::vector<Slot> slots, bool saves_step)
    : lr(lr), tether_(module), slots_(std::move(slots)), saves_step_(saves_step), state_(initial_state()) {
  const Arrays parameters = module.parameters();
  if (parameters.empty()) throw Error("the optimiser's module has no parameters. Does its members() list them?");
  eval(parameters, module.buffers(), state_);  // so that the first step has the plan of all the others
}

KILN_INLINE Arrays Optimizer::initial_state() const {
  Arrays state;
  for (const Array& parameter : module().parameters()) {
    const DType dtype = detail::widened(parameter).dtype();  // eps and a gradient's square vanish in f16
    for (const Slot& slot : slots_) state.push_back(full(parameter.shape(), slot.initial, dtype));
  }
  return state;
}

KILN_INLINE std::string Optimizer::key_of_slot(size_t index) const {
  return detail::optimizer_state::key_of(index / slots_.size(), slots_[index % slots_.size()].name);
}

KILN_INLINE void Optimizer::step(const Arrays& grads, const Arrays& also) {
  const detail::ModuleFields fields(module());
  const size_t count = fields.parameters.size();
  if (grads.size() != count) throw ShapeError(fmt::format("step: {} gradients for {} parameters", grads.size(), count));
  if (state_.size() != count * slots_.size()) {
    throw ShapeError("step: the module has gained or lost parameters since the optimiser was made");
  }

  Arrays results, state = state_;
  results.reserve(count + state.size() + fields.buffers.size() + also.size());
  for (size_t i = 0; i < count; ++i) {
    Array parameter = detail::widened(*fields.parameters[i]);
    if (grads[i].shape() != parameter.shape()) {
      throw ShapeError(
          fmt::format("step: parameter {} is {}, but its gradient is {}", i, parameter.shape(), grads[i].shape()));
    }
    detail::require_real("step", parameter.dtype());
    const std::span slots = std::span(state).subspan(i * slots_.size(), slots_.size());
    if (!slots.empty() && slots[0].shape() != parameter.shape()) {
      throw ShapeError(fmt::format("step: parameter {} is {}, but was {} when the optimiser was made. Make a new one.",
                                   i, parameter.shape(), slots[0].shape()));
    }
    update(parameter, astype(grads[i], parameter.dtype()), slots, steps_ + 1);
    results.push_back(astype(parameter, fields.parameters[i]->dtype()));
  }
  results.insert(results.end(), state.begin(), state.end());
  for (const Array* buffer : fields.buffers) results.push_back(*buffer);
  results.insert(results.end(), also.begin(), also.end());

  detail::Replacement replacement;
  for (const Array* parameter : fields.parameters) replacement.old.push_back(&detail::node_of(*parameter));
  for (const Array& slot : state_) replacement.old.push_back(&detail::node_of(slot));
  replacement.commit = [&] {
    for (size_t i = 0; i < count; ++i) *fields.parameters[i] = results[i];
    state_ = std::move(state);
    ++steps_;
  };
  detail::evaluate(detail::roots_of({results}), &replacement);
}

KILN_INLINE nn::StateDict Optimizer::named(const Arrays& state, int64_t steps) const {
  using namespace detail::optimizer_state;
  nn::StateDict dict{{rate_key, array(std::vector{lr}, Shape{}, current_device().features().f64 ? f64 : f32)}};
  if (steps == 0) return dict;  // as in PyTorch, whose state begins with the first step
  for (size_t i = 0; i < state.size(); ++i) dict[key_of_slot(i)] = state[i];
  if (!saves_step_) return dict;
  const Array count = step_count(steps);
  for (size_t i = module().parameters().size(); i-- > 0;) dict[key_of(i, "step")] = count;
  return dict;
}

KILN_INLINE nn::StateDict Optimizer::state_dict() const { return named(state_, steps_); }

KILN_INLINE void Optimizer::load_state_dict(const nn::StateDict& state) {
  using namespace detail::optimizer_state;
  const auto count = state.find(count_key);
  const bool counted = count != state.end() && count->second.size() == 1;
  const int64_t steps =
      steps_behind(state.size(), counted ? std::optional(count->second.item<int64_t>()) : std::nullopt);
  Arrays slots = initial_state();
  const nn::StateDict fitted = detail::fit_state("the optimiser's state", state, named(slots, steps));
  for (size_t i = 0; steps > 0 && i < slots.size(); ++i) slots[i] = fitted.at(key_of_slot(i));
  eval(slots);
  lr = state.at(rate_key).item<double>();
  state_ = std::move(slots);
  steps_ = steps;
}

}  // namespace kiln::optim
