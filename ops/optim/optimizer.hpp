// What all optimisers share: the step over a module's parameters, and the state that is saved.
#pragma once

#include <span>

#include "../io/files.hpp"
#include "../nn/module.hpp"

namespace kiln::optim {

/// An optimiser refers to its module, follows it when it is moved, and throws once it is gone. It cannot be copied,
/// since the copy would train the same module. To train part of a network, give it that part.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Updates the parameters by `grads`, which are in their order. It evaluates the new parameters, its own state, the
  /// module's buffers and `also` in one plan, and does not wait. Gradients that do not fit change nothing,
  /// nor does a step that runs out of memory: it also takes back what its forward pass did to the buffers.
  KILN_INLINE void step(const Arrays& grads, const Arrays& also = {});
  void step(std::initializer_list<Array> grads) { step(Arrays(grads)); }

  /// Evaluates the loss in the same plan, so that reading it later costs no kernel.
  void step(const ValueAndGrad& result) { step(result.grads, {result.value}); }

  /// PyTorch's nested state dict with its keys joined by dots: "state.0.exp_avg", "state.0.step",
  /// "param_groups.0.lr". The other options belong to the program.
  KILN_INLINE nn::StateDict state_dict() const;

  /// If `state` does not fit, throws and changes nothing.
  KILN_INLINE void load_state_dict(const nn::StateDict& state);

  /// The rule's name, under "rule", and its options but for the learning rate. A checkpoint opens only where they
  /// agree.
  virtual Metadata describe_rule() const { return {{"rule", "custom"}}; }

  nn::Module& module() const { return tether_.module(); }

  /// The learning rate. A schedule assigns to it, and that compiles nothing.
  double lr;

 protected:
  /// An array that the optimiser keeps for each parameter.
  struct Slot {
    std::string_view name;
    double initial = 0;
  };

  /// `saves_step`: whether the state dict holds the number of steps, as for all but SGD.
  KILN_INLINE Optimizer(nn::Module& module, double lr, std::vector<Slot> slots, bool saves_step = true);
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;

  /// The rule for one parameter, at the step `t`, which counts from 1.
  virtual void update(Array& parameter, Array grad, std::span<Array> slots, int64_t t) const = 0;

 private:
  friend Metadata load_checkpoint(const std::filesystem::path& path, Optimizer& optimizer);

  KILN_INLINE Arrays initial_state() const;
  KILN_INLINE std::string key_of_slot(size_t index) const;
  KILN_INLINE nn::StateDict named(const Arrays& state, int64_t steps) const;

  detail::Tether tether_;
  std::vector<Slot> slots_;
  bool saves_step_;
  Arrays state_;  // the slots of the first parameter, then those of the second, ...
  int64_t steps_ = 0;
};

}  // namespace kiln::optim

namespace kiln::detail::optimizer_state {

inline constexpr const char *rate_key = "param_groups.0.lr", *count_key = "state.0.step";

/// The steps behind a state dict of so many keys. Where it holds no `count`, all that matters is whether there were
/// any.
KILN_INLINE int64_t steps_behind(size_t keys, std::optional<int64_t> count);

}  // namespace kiln::detail::optimizer_state
