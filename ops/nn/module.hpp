// A module is a value that names the arrays it holds, so that they can be differentiated, updated, saved and loaded.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../core/array.hpp"
#include "../grad/grad.hpp"
#include "../io/named_arrays.hpp"
#include "buffer_undo.hpp"
#include "load_options.hpp"
#include "tether.hpp"

namespace kiln::nn {

class Module;

/// Arrays by their dotted names, such as "encoder.0.weight".
using StateDict = NamedArrays;

/// Picks parameters, by their dotted names or by what they are.
using ParameterFilter = std::function<bool(const std::string& name, const Array& parameter)>;

/// One named part of a module: a parameter, a buffer or another module.
struct Member {
  Member(std::string name, Array& parameter) : name(std::move(name)), array(&parameter) {}
  /// A parameter that may be absent, such as a bias.
  Member(std::string name, std::optional<Array>& parameter)
      : name(std::move(name)), array(parameter ? &*parameter : nullptr) {}
  Member(std::string name, Module& module) : name(std::move(name)), module(&module) {}

  std::string name;
  Array* array = nullptr;
  Module* module = nullptr;
  bool trained = true;  // false for a buffer
};
using Members = std::vector<Member>;

/// An array that is saved with its module but not trained, such as a running mean.
template <class A>
Member buffer(std::string name, A& array) {
  Member member(std::move(name), array);
  member.trained = false;
  return member;
}

/// Derive from this, hold arrays and other modules as fields, and list them in members():
///
///     struct Residual : nn::Module {
///       nn::Linear inner{64, 64};
///       Array gain = ones({64});
///       nn::Members members() override { return {{"inner", inner}, {"gain", gain}}; }
///       Array operator()(const Array& x) { return x + gain * tanh(inner(x)); }
///     };
///
/// A copy of a module is independent of the original, as a copy of an array is.
class Module {
 public:
  virtual ~Module() = default;

  virtual Members members() { return {}; }

  /// In the order of members(), depth first. A field that is listed twice counts once.
  KILN_INLINE Arrays parameters() const;
  KILN_INLINE Arrays buffers() const;

  /// parameters(), each with the first of its dotted names.
  KILN_INLINE std::vector<std::pair<std::string, Array>> named_parameters() const;

  /// A frozen parameter is a constant to nn::value_and_grad, and optimisers leave it alone. These act on all
  /// parameters, or on those that `which` picks, of which there must be some.
  KILN_INLINE void freeze(const ParameterFilter& which = {});
  KILN_INLINE void unfreeze(const ParameterFilter& which = {});

  /// In the order of parameters().
  KILN_INLINE std::vector<bool> frozen() const;

  /// Replaces the parameters, in the order of parameters(), by arrays of the same shapes.
  KILN_INLINE void set_parameters(const Arrays& values);

  /// Parameters and buffers.
  KILN_INLINE StateDict state_dict() const;

  /// Takes every parameter and buffer from `state`, in the dtype that the module has for it. If a key is missing, left
  /// over or of another shape, or a number is too large for that dtype, throws and changes nothing.
  KILN_INLINE LoadResult load_state_dict(const StateDict& state, const LoadOptions& options = {});

  /// Casts the floating-point parameters and buffers.
  KILN_INLINE void to(DType dtype);

  /// Dropout and batch normalisation act differently in the two modes. A module starts in training mode.
  KILN_INLINE void train(bool on = true);
  void eval() { train(false); }
  bool training() const { return training_; }

 protected:
  // Only whole modules are copied, never this part alone.
  Module() = default;
  Module(const Module& other) { *this = other; }
  Module(Module&& other) noexcept { *this = std::move(other); }
  KILN_INLINE Module& operator=(const Module& other);
  KILN_INLINE Module& operator=(Module&& other) noexcept;

 private:
  friend class detail::Tether;
  friend detail::BufferUndo& buffer_undo(Module& module) { return module.undo_; }
  friend std::set<std::string>& frozen_members(Module& module) { return module.frozen_; }

  detail::Mooring mooring_;
  detail::BufferUndo undo_;
  std::set<std::string> frozen_;  // the names of its own arrays
  bool training_ = true;
};

/// Arrays as a module, under the names "0", "1", ...: for optimising something that is no network.
class ParameterList : public Module {
 public:
  explicit ParameterList(Arrays values) : values_(std::move(values)) {}
  KILN_INLINE Members members() override;
  const Array& operator[](size_t index) const { return values_.at(index); }

 private:
  Arrays values_;
};

/// Calls `loss`, which uses `module`, and differentiates it with respect to module.parameters(). Those that are frozen
/// get zeros, which take no memory. A loss that uses none of the others is an error.
KILN_INLINE ValueAndGrad value_and_grad(Module& module, const std::function<Array()>& loss);

/// The state dict as a safetensors file. A load also takes the index or the folder of a model in shards. It reuses the
/// module's memory, and changes nothing if it fails.
KILN_INLINE void save(const std::filesystem::path& path, const Module& module);
KILN_INLINE LoadResult load(const std::filesystem::path& path, Module& module, const LoadOptions& options = {});

}  // namespace kiln::nn

namespace kiln::detail {

/// The fields of a module and of all the modules within it, each once.
struct ModuleFields {
  KILN_INLINE explicit ModuleFields(nn::Module& module);
  std::vector<Array*> parameters, buffers;
  std::vector<bool> frozen;  // by parameter: under any of its names
};

/// By parameter, whether `filter` picks it under any of its names. Throws, naming `op`, if it picks none.
KILN_INLINE std::vector<bool> picked(std::string_view op, nn::Module& module, const nn::ParameterFilter& filter);

/// By parameter.
KILN_INLINE void set_frozen(nn::Module& module, const std::vector<bool>& frozen);

/// Calls `pass`, whose changes to the module's buffers are taken back if it proves too large. `buffers` lists them all.
KILN_INLINE Array forward_pass(nn::Module& module, const std::function<std::vector<Array*>()>& buffers,
                               const std::function<Array()>& pass);

/// The fields that a saved state must fill. PyTorch's safetensors.torch.save_model() keeps only one name of a weight
/// that has several, so a name that `is_given` denies is left out if another of its field is given.
struct NamedFields {
  KILN_INLINE NamedFields(nn::Module& module, const std::function<bool(const std::string&)>& is_given);
  std::vector<std::pair<std::string, Array*>> in_order;
  nn::StateDict values;
};

/// In the metadata of a training checkpoint, with the format's version.
inline constexpr const char* checkpoint_key = "kiln_checkpoint";

}  // namespace kiln::detail
