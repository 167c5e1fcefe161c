#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../core/creation.hpp"
#include "../core/primitives.hpp"
#include "../core/run.hpp"
#include "../elementwise/elementwise.hpp"
#include "../elementwise/range.hpp"
#include "../reduce/reductions.hpp"
#include "optimizer.hpp"
#include "settings.hpp"

namespace kiln::detail::stepping {

/// Whether the gradients of all the parameters that are trained are finite.
inline Array all_finite(const Arrays& grads, const std::vector<bool>& frozen) {
  Array finite = array(true, boolean);
  for (size_t k = 0; k < grads.size(); ++k) {
    if (!frozen[k]) finite = finite && all(isfinite(grads[k]));
  }
  return finite;
}

/// Keeps the counts of skipped steps. Parameters with one history share an array.
class SkipCounter {
 public:
  void start(Array& count) {
    if (count.has_value()) return;
    if (!zero_.has_value()) zero_ = array(std::vector<int64_t>{0}, Shape{});
    count = zero_;
  }

  void advance(Array& count, const Array& finite) {
    Array& next = advanced_[&node_of(count)];
    if (!next.has_value()) next = where(finite, count, count + 1);
    count = next;
  }

 private:
  Array zero_;
  std::map<const Node*, Array> advanced_;
};

}  // namespace kiln::detail::stepping

namespace kiln::optim {

KILN_INLINE Optimizer::Optimizer(nn::Module& module, double lr, std::vector<Slot> slots, bool saves_step)
    : lr(lr),
      tether_(module),
      slots_(std::move(slots)),
      saves_step_(saves_step),
      state_(module.parameters().size(), slots_.size()),
      options_(state_.steps.size()) {
  const detail::ModuleFields fields(module);
  if (options_.empty()) throw Error("the optimiser's module has no parameters. Does its members() list them?");
  for (size_t k = 0; k < options_.size(); ++k) {
    if (!fields.frozen[k]) start(state_, k, *fields.parameters[k]);
  }
  Arrays kept = state_.arrays;
  std::erase_if(kept, [](const Array& array) { return !array.has_value(); });
  eval(module.parameters(), module.buffers(), kept);  // so that the first step has the plan of all the others
}

KILN_INLINE Arrays Optimizer::parameters() const {
  Arrays all = module().parameters();
  if (all.size() != options_.size())
    throw ShapeError("the module has gained or lost parameters since the optimiser was made");
  return all;
}

KILN_INLINE void Optimizer::add_param_group(const nn::ParameterFilter& holds, const GroupOptions& options) {
  detail::check_settings("add_param_group", {{"lr_scale", options.lr_scale.value_or(1)},
                                             {"weight_decay", options.weight_decay.value_or(0)}});
  const size_t count = parameters().size();
  const std::vector<bool> held = detail::picked("add_param_group", module(), holds);
  for (size_t k = 0; k < count; ++k) {
    if (held[k] && options.lr_scale) options_[k].lr_scale = options.lr_scale;
    if (held[k] && options.weight_decay) options_[k].weight_decay = options.weight_decay;
  }
}

KILN_INLINE ValueAndGrad Optimizer::value_and_grad(const std::function<Array()>& loss) const {
  return scaler ? scaler->value_and_grad(module(), loss) : nn::value_and_grad(module(), loss);
}

KILN_INLINE void Optimizer::check_step(const std::vector<Array*>& parameters, const Arrays& grads) {
  const size_t count = parameters.size();
  if (grads.size() != count)
    throw ShapeError(detail::formatted("step: {} gradients for {} parameters", grads.size(), count));
  if (options_.size() != count) {
    throw ShapeError("step: the module has gained or lost parameters since the optimiser was made");
  }
  for (size_t k = 0; k < count; ++k) {
    detail::require_real("step", parameters[k]->dtype());
    const Shape shape = parameters[k]->shape();
    if (grads[k].shape() != shape)
      throw ShapeError(
          detail::formatted("step: parameter {} is {}, but its gradient is {}", k, shape, grads[k].shape()));
    if (const Array& kept = state_.of(k)[0]; kept.has_value() && kept.shape() != shape) {
      throw ShapeError(detail::formatted(
          "step: parameter {} is {}, but was {} when the optimiser was made. Make a new one.", k, shape, kept.shape()));
    }
  }
}

KILN_INLINE void Optimizer::start(State& state, size_t k, const Array& parameter) const {
  const bool half = detail::is_half(parameter.dtype());
  const DType dtype = half ? f32 : parameter.dtype();  // eps and a gradient's square vanish in f16
  for (size_t j = 0; j < slots_.size(); ++j) {
    if (Array& slot = state.slots(k)[j]; !slot.has_value()) slot = full(parameter.shape(), slots_[j].initial, dtype);
  }
  if (half != state.master(k).has_value()) state.master(k) = half ? zeros(parameter.shape()) : Array();
}

// An element of the master counts only while it rounds to the parameter's. So whatever else writes to the parameter,
// such as a load, has its way.
KILN_INLINE Array Optimizer::stepped(State& state, size_t k, const Array& parameter, const Array& grad, double rate) {
  Array &master = state.master(k), value = detail::widened(parameter);
  if (master.has_value()) value = where(astype(master, parameter.dtype()) == parameter, master, value);

  struct Restore {
    Optimizer& optimizer;
    double lr;
    ~Restore() { optimizer.lr = lr, optimizer.turn_ = {}; }
  } const restore{*this, std::exchange(lr, rate * options_[k].lr_scale.value_or(1))};
  turn_ = {options_[k].weight_decay, state.skipped(k).has_value() ? &state.skipped(k) : nullptr, value.dtype()};
  update(value, astype(grad, value.dtype()), state.slots(k), ++state.steps[k]);
  if (master.has_value()) master = value;
  return astype(value, parameter.dtype());
}

KILN_INLINE void Optimizer::step(Arrays grads, const Arrays& also) {
  const detail::ModuleFields fields(module());
  check_step(fields.parameters, grads);
  const double rate = schedule ? schedule(steps_) : lr;
  if (schedule) detail::check_settings("step", {{"the schedule's rate", rate}});

  State state = state_;
  Arrays values(grads.size()), results = also;
  results.reserve(also.size() + values.size() + state.arrays.size() + fields.buffers.size());
  detail::Replacement replacement;
  const auto replace = [&](const Array& old, const Array& next) {
    if (old.has_value()) replacement.old.push_back(&detail::node_of(old));
    if (next.has_value()) results.push_back(next);
  };
  std::optional<GradScaler> next_scaler;
  {
    const Array finite = scaler ? detail::stepping::all_finite(grads, fields.frozen) : Array();
    detail::stepping::SkipCounter skips;
    for (size_t k = 0; k < values.size(); ++k) {
      if (fields.frozen[k] && state.steps[k] == 0) std::ranges::fill(state.of(k), Array());
      if (fields.frozen[k]) continue;
      const Array& parameter = *fields.parameters[k];
      const std::span kept = state.of(k);
      start(state, k, parameter);
      if (scaler) skips.start(state.skipped(k));
      const Arrays before = scaler ? Arrays(kept.begin(), kept.end() - 1) : Arrays();
      values[k] = stepped(state, k, parameter, grads[k], rate);
      if (scaler) {
        values[k] = where(finite, values[k], parameter);
        for (size_t j = 0; j < before.size(); ++j) {
          if (before[j].has_value()) kept[j] = where(finite, kept[j], before[j]);
        }
        skips.advance(state.skipped(k), finite);
      }
      replace(parameter, values[k]);
      for (size_t j = 0; j < kept.size(); ++j) replace(state_.of(k)[j], kept[j]);
    }
    if (scaler) next_scaler = scaler->updated(finite);
  }
  if (next_scaler) results.insert(results.end(), {next_scaler->scale, next_scaler->growth_tracker});
  for (const Array* buffer : fields.buffers) results.push_back(*buffer);
  grads.clear();

  replacement.commit = [&] {
    for (size_t k = 0; k < values.size(); ++k) {
      if (values[k].has_value()) *fields.parameters[k] = values[k];
    }
    state_ = std::move(state);
    scaler = std::move(next_scaler);
    lr = rate;
    ++steps_;
  };
  detail::evaluate(detail::roots_of({results}), &replacement);
}

}  // namespace kiln::optim
