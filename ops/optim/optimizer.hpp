// What all optimisers share: the step over a module's parameters, and the state that is saved.
#pragma once

#include <optional>
#include <span>

#include "../elementwise/elementwise.hpp"
#include "../io/files.hpp"
#include "../nn/module.hpp"
#include "scaler.hpp"
#include "schedules.hpp"

namespace kiln::optim {

/// How some parameters differ from the rest. What is not given stays as it is.
struct GroupOptions {
  std::optional<double> lr_scale{};  // times the optimiser's rate, so that one schedule serves all groups
  std::optional<double> weight_decay{};
};

/// An optimiser refers to its module, follows it when it is moved, and throws once it is gone. It cannot be copied,
/// since the copy would train the same module.
class Optimizer {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Gives these options to the parameters that `holds` picks, of which there must be some. Groups may overlap.
  KILN_INLINE void add_param_group(const nn::ParameterFilter& holds, const GroupOptions& options);

  /// nn::value_and_grad() of the module, through the scaler if there is one.
  KILN_INLINE ValueAndGrad value_and_grad(const std::function<Array()>& loss) const;

  /// Updates the parameters that are not frozen by `grads`, which are in the order of all. It evaluates the new
  /// parameters, its own state, the module's buffers and `also` in one plan, and does not wait. Gradients that do not
  /// fit change nothing, nor does a step that runs out of memory: it also takes back what its forward pass did to the
  /// buffers. Gradients that the caller does not keep need not be stored.
  KILN_INLINE void step(Arrays grads, const Arrays& also = {});
  void step(std::initializer_list<Array> grads) { step(Arrays(grads)); }

  /// Evaluates the loss in the same plan, so that reading it later costs no kernel.
  void step(ValueAndGrad result) { step(std::move(result.grads), {result.value}); }

  /// Those taken so far, with any that the scaler skipped.
  int64_t steps() const { return steps_; }

  /// PyTorch's nested state dict with its keys joined by dots: "state.0.exp_avg", "state.0.step",
  /// "param_groups.0.lr". The other options belong to the program.
  KILN_INLINE nn::StateDict state_dict() const;

  /// If `state` does not fit, throws and changes nothing.
  KILN_INLINE void load_state_dict(const nn::StateDict& state);

  /// The rule's name, under "rule", and its options but for the learning rate. A checkpoint opens only where they
  /// agree.
  virtual Metadata describe_rule() const { return {{"rule", "custom"}}; }

  nn::Module& module() const { return tether_.module(); }

  /// The learning rate. Assigning to it compiles nothing. Within update() it is that of the parameter's group.
  double lr;

  /// If there is one, each step takes `lr` from it.
  Schedule schedule;

  /// With one, a step whose gradients are not all finite leaves the parameters and their state as they are.
  std::optional<GradScaler> scaler;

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

  /// The rule for one parameter, at its step `t`, which counts from 1.
  virtual void update(Array& parameter, Array grad, std::span<Array> slots, int64_t t) const = 0;

  /// Within update(): the weight decay of the parameter's group, or else the rule's `own`.
  double weight_decay_or(double own) const { return turn_.weight_decay.value_or(own); }

  /// Within update(): `f` of `t`, less the steps that the scaler has skipped. Only the device knows how many those are,
  /// so `f` must take an Array as well as a double.
  template <class F>
  Array of_step(int64_t t, const F& f) const {
    if (turn_.skipped == nullptr) return f(static_cast<double>(t));
    return f(astype(t - *turn_.skipped, turn_.dtype));
  }

 private:
  friend void save_checkpoint(const std::filesystem::path& path, const Optimizer& optimizer, Metadata notes);
  friend Metadata load_checkpoint(const std::filesystem::path& path, Optimizer& optimizer);

  /// What is kept of each parameter. Its arrays are the rule's slots, its value in f32 if it has 16 bits, and how many
  /// of its steps the scaler skipped. Each has no value until it is needed.
  struct State {
    State(size_t parameters, size_t slots) : arrays(parameters * (slots + 2)), steps(parameters), width(slots + 2) {}
    std::span<Array> of(size_t k) { return std::span(arrays).subspan(k * width, width); }
    std::span<Array> slots(size_t k) { return of(k).first(width - 2); }
    Array& master(size_t k) { return of(k)[width - 2]; }
    Array& skipped(size_t k) { return of(k)[width - 1]; }

    Arrays arrays;
    std::vector<int64_t> steps;
    size_t width;
  };

  /// What update() may ask about the parameter at hand.
  struct Turn {
    std::optional<double> weight_decay{};
    const Array* skipped = nullptr;
    DType dtype = f32;
  };

  /// The keys of a saved state, and a way to read the counts of steps among its arrays.
  struct Saved {
    std::map<std::string, Shape> shapes;
    std::function<int64_t(const std::string&)> count;
  };

  KILN_INLINE Arrays parameters() const;
  KILN_INLINE void check_step(const std::vector<Array*>& parameters, const Arrays& grads);
  KILN_INLINE void start(State& state, size_t k, const Array& parameter) const;
  KILN_INLINE Array stepped(State& state, size_t k, const Array& parameter, const Array& grad, double rate);

  /// Such as "lr_scale of head.weight".
  KILN_INLINE Metadata describe_groups() const;

  /// The arrays of `state` that are saved, by their keys.
  KILN_INLINE std::map<std::string, Array*> fields_of(State& state) const;
  KILN_INLINE nn::StateDict named(State state) const;

  /// A state with the arrays that `saved` must then have.
  KILN_INLINE State blank_for(const Saved& saved) const;

  detail::Tether tether_;
  std::vector<Slot> slots_;
  bool saves_step_;
  State state_;
  std::vector<GroupOptions> options_;  // by parameter
  int64_t steps_ = 0;
  Turn turn_;
};

}  // namespace kiln::optim
