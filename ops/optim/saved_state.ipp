// An optimiser's state under PyTorch's keys.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "../../compiler/base/format.hpp"
#include "../../runtime/device/device.hpp"
#include "../core/creation.hpp"
#include "../core/run.hpp"
#include "../nn/state_fit.hpp"
#include "optimizer.hpp"

namespace kiln::detail::optimizer_state {

inline constexpr const char* rate_key = "param_groups.0.lr";

inline std::string key_of(size_t parameter, std::string_view name) { return formatted("state.{}.{}", parameter, name); }

/// PyTorch counts steps in f32, which serves while the count is exact in it.
inline Array step_count(int64_t steps) {
  return steps <= 1 << 24 ? array(std::vector{static_cast<float>(steps)}, Shape{}) : array(std::vector{steps}, Shape{});
}

}  // namespace kiln::detail::optimizer_state

namespace kiln::optim {

KILN_INLINE Metadata Optimizer::describe_groups() const {
  const auto named = module().named_parameters();
  Metadata text;
  for (size_t k = 0; k < std::min(named.size(), options_.size()); ++k) {
    const auto& [lr_scale, weight_decay] = options_[k];
    if (lr_scale) text.emplace("lr_scale of " + named[k].first, fmt::to_string(*lr_scale));
    if (weight_decay) text.emplace("weight_decay of " + named[k].first, fmt::to_string(*weight_decay));
  }
  return text;
}

KILN_INLINE std::map<std::string, Array*> Optimizer::fields_of(State& state) const {
  using detail::optimizer_state::key_of;
  std::map<std::string, Array*> fields;
  for (size_t k = 0; k < state.steps.size(); ++k) {
    if (state.steps[k] == 0) continue;  // as in PyTorch, whose state begins with the first step
    for (size_t j = 0; j < slots_.size(); ++j) fields.emplace(key_of(k, slots_[j].name), &state.slots(k)[j]);
    if (state.master(k).has_value()) fields.emplace(key_of(k, "master"), &state.master(k));
  }
  return fields;
}

// Where only some parameters have had steps, a count of 0 tells the others from ones that are missing.
KILN_INLINE nn::StateDict Optimizer::named(State state) const {
  using namespace detail::optimizer_state;
  nn::StateDict dict{{rate_key, array(std::vector{lr}, Shape{}, current_device().features().f64 ? f64 : f32)}};
  for (const auto& [key, field] : fields_of(state)) dict[key] = *field;
  if (std::ranges::max(state.steps) == 0) return dict;
  std::map<int64_t, Array> counts;
  for (size_t k = 0; k < state.steps.size(); ++k) {
    if (!saves_step_ && state.steps[k] > 0) continue;
    Array& count = counts[state.steps[k]];
    if (!count.has_value()) count = step_count(state.steps[k]);
    dict[key_of(k, "step")] = count;
  }
  return dict;
}

KILN_INLINE nn::StateDict Optimizer::state_dict() const {
  State state = state_;
  for (size_t k = 0; k < state.steps.size(); ++k) {
    if (state.skipped(k).has_value()) state.steps[k] -= state.skipped(k).item<int64_t>();
  }
  return named(std::move(state));
}

// Where a state holds no count, all that matters is that there were steps.
KILN_INLINE auto Optimizer::blank_for(const Saved& saved) const -> State {
  using detail::optimizer_state::key_of;
  const Arrays all = parameters();
  const std::vector<bool> frozen = module().frozen();
  const bool begun = saved.shapes.size() > 1;
  State state(all.size(), slots_.size());
  for (size_t k = 0; k < all.size(); ++k) {
    const auto count = saved.shapes.find(key_of(k, "step"));
    const bool counted = count != saved.shapes.end() && count->second.elements() == 1;
    if (begun) state.steps[k] = counted ? std::max<int64_t>(saved.count(count->first), 0) : 1;
    // PyTorch's Adagrad has its sums before its first step.
    if (state.steps[k] == 0 && !slots_.empty() && saved.shapes.contains(key_of(k, slots_[0].name))) state.steps[k] = 1;
    if (state.steps[k] > 0 || !frozen[k]) start(state, k, all[k]);
    if (state.steps[k] > 0)
      state.master(k) = saved.shapes.contains(key_of(k, "master")) ? zeros(all[k].shape()) : Array();
  }
  return state;
}

KILN_INLINE void Optimizer::load_state_dict(const nn::StateDict& state) {
  Saved saved{{}, [&](const std::string& key) { return state.at(key).item<int64_t>(); }};
  for (const auto& [key, value] : state) saved.shapes.emplace(key, value.shape());
  State loaded = blank_for(saved);
  const nn::StateDict fitted = detail::fit_state("the optimiser's state", state, named(loaded));
  Arrays given;
  for (const auto& [key, field] : fields_of(loaded)) given.push_back(*field = fitted.at(key));
  eval(given);
  lr = state.at(detail::optimizer_state::rate_key).item<double>();
  steps_ = std::ranges::max(loaded.steps);
  state_ = std::move(loaded);
}

}  // namespace kiln::optim
