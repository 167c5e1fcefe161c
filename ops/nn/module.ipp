#pragma once

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "../../compiler/base/format.hpp"
#include "../../runtime/eval/evaluate.hpp"
#include "../../runtime/host/user_file.hpp"
#include "../core/primitives.hpp"
#include "../elementwise/elementwise.hpp"
#include "../io/files.hpp"
#include "module.hpp"
#include "state_file.hpp"
#include "state_fit.hpp"

namespace kiln::detail {
namespace module_walk {

inline void recover_buffers(nn::Module& module) {
  if (buffer_undo(module).in_doubt()) buffer_undo(module).recover(ModuleFields(module).buffers);
}

/// Calls `visit` with each member that is an array, after the module that holds it and that module's path.
template <class Visit>
void each_array(nn::Module& module, const std::string& prefix, const Visit& visit) {
  recover_buffers(module);
  for (const nn::Member& member : module.members()) {
    if (member.module) each_array(*member.module, prefix + member.name + '.', visit);
    if (member.array) visit(module, prefix, member);
  }
}

/// The same for each name of each parameter, whose place in parameters() comes first.
template <class Visit>
void each_parameter(nn::Module& module, const Visit& visit) {
  std::unordered_map<const Array*, size_t> places;
  for (const Array* parameter : ModuleFields(module).parameters) places.emplace(parameter, places.size());
  each_array(module, "", [&](nn::Module& holder, const std::string& prefix, const nn::Member& member) {
    if (const auto place = places.find(member.array); place != places.end())
      visit(place->second, holder, prefix, member);
  });
}

inline void set_picked(std::string_view op, nn::Module& module, const nn::ParameterFilter& filter, bool frozen) {
  const std::vector<bool> chosen = picked(op, module, filter);
  std::vector<bool> all = module.frozen();
  for (size_t k = 0; k < all.size(); ++k) all[k] = chosen[k] ? frozen : all[k];
  set_frozen(module, all);
}

/// members() only lists, so it serves readers too, and users write it once.
inline nn::Module& listable(const nn::Module& module) { return const_cast<nn::Module&>(module); }

inline Arrays values_of(const std::vector<Array*>& fields) {
  Arrays values;
  values.reserve(fields.size());
  for (const Array* field : fields) values.push_back(*field);
  return values;
}

inline void assign(const std::vector<Array*>& fields, const Arrays& values) {
  for (size_t i = 0; i < fields.size(); ++i) *fields[i] = values[i];
}

/// How many of `fields`, from `first` on, the module lists in their order.
inline size_t count_listed(nn::Module& module, const std::vector<Array*>& fields, size_t first = 0) {
  size_t next = first;
  for (const nn::Member& member : module.members()) {
    if (member.module) next += count_listed(*member.module, fields, next);
    if (next < fields.size() && member.array == fields[next]) ++next;
  }
  return next - first;
}

}  // namespace module_walk

KILN_INLINE ModuleFields::ModuleFields(nn::Module& module) {
  std::unordered_set<const Array*> seen, held;
  module_walk::each_array(module, "", [&](nn::Module& holder, const std::string&, const nn::Member& member) {
    if (seen.insert(member.array).second) (member.trained ? parameters : buffers).push_back(member.array);
    if (frozen_members(holder).contains(member.name)) held.insert(member.array);
  });
  frozen.reserve(parameters.size());
  for (const Array* parameter : parameters) frozen.push_back(held.contains(parameter));
}

KILN_INLINE std::vector<bool> picked(std::string_view op, nn::Module& module, const nn::ParameterFilter& filter) {
  std::vector<bool> chosen(module.parameters().size(), !filter);
  if (!filter) return chosen;
  std::string example;
  module_walk::each_parameter(module, [&](size_t k, nn::Module&, const std::string& prefix, const nn::Member& member) {
    example = prefix + member.name;
    if (filter(example, *member.array)) chosen[k] = true;
  });
  if (std::ranges::count(chosen, true) == 0) {
    throw Error(formatted("{}: the filter picks none of the module's {} parameters{}", op, chosen.size(),
                          chosen.empty() ? "" : formatted(", which have names such as {:?}", example)));
  }
  return chosen;
}

KILN_INLINE void set_frozen(nn::Module& module, const std::vector<bool>& frozen) {
  module_walk::each_parameter(module, [&](size_t k, nn::Module& holder, const std::string&, const nn::Member& member) {
    if (frozen[k]) frozen_members(holder).insert(member.name);
    if (!frozen[k]) frozen_members(holder).erase(member.name);
  });
}

KILN_INLINE Array forward_pass(nn::Module& module, const std::function<std::vector<Array*>()>& buffers,
                               const std::function<Array()>& pass) {
  module_walk::recover_buffers(module);
  Arrays before = module_walk::values_of(buffers());
  const uint64_t since = refusals();
  const auto record = [&] { buffer_undo(module).record(buffers(), std::move(before), since); };
  try {
    Array result = pass();
    record();
    return result;
  } catch (const OutOfMemory&) {
    record();
    throw;
  }
}

KILN_INLINE NamedFields::NamedFields(nn::Module& module, const std::function<bool(const std::string&)>& is_given)
    : values(module.state_dict()) {
  std::unordered_set<const Array*> given;
  module_walk::each_array(module, "", [&](nn::Module&, const std::string& prefix, const nn::Member& member) {
    if (is_given(in_order.emplace_back(prefix + member.name, member.array).first)) given.insert(member.array);
  });
  std::erase_if(in_order, [&](const auto& named) {
    return given.contains(named.second) && !is_given(named.first) && values.erase(named.first) > 0;
  });
}

}  // namespace kiln::detail

namespace kiln::nn {

KILN_INLINE Module& Module::operator=(const Module& other) {
  if (this == &other) return *this;
  mooring_.overwritten();
  other.mooring_.copied_to(mooring_);
  frozen_ = other.frozen_;
  training_ = other.training_;
  return *this;
}

KILN_INLINE Module& Module::operator=(Module&& other) noexcept {
  if (this == &other) return *this;
  mooring_.overwritten();
  other.mooring_.moved_to(mooring_, *this);
  frozen_ = std::move(other.frozen_);
  training_ = other.training_;
  return *this;
}

KILN_INLINE Arrays Module::parameters() const {
  using namespace detail::module_walk;
  return values_of(detail::ModuleFields(listable(*this)).parameters);
}

KILN_INLINE Arrays Module::buffers() const {
  using namespace detail::module_walk;
  return values_of(detail::ModuleFields(listable(*this)).buffers);
}

KILN_INLINE std::vector<std::pair<std::string, Array>> Module::named_parameters() const {
  using namespace detail::module_walk;
  std::vector<std::pair<std::string, Array>> named;
  each_parameter(listable(*this), [&](size_t k, Module&, const std::string& prefix, const Member& member) {
    if (k == named.size()) named.emplace_back(prefix + member.name, *member.array);
  });
  return named;
}

KILN_INLINE void Module::freeze(const ParameterFilter& which) {
  detail::module_walk::set_picked("freeze", *this, which, true);
}

KILN_INLINE void Module::unfreeze(const ParameterFilter& which) {
  detail::module_walk::set_picked("unfreeze", *this, which, false);
}

KILN_INLINE std::vector<bool> Module::frozen() const {
  return detail::ModuleFields(detail::module_walk::listable(*this)).frozen;
}

KILN_INLINE void Module::set_parameters(const Arrays& values) {
  const std::vector<Array*> fields = detail::ModuleFields(*this).parameters;
  if (values.size() != fields.size()) {
    throw ShapeError(detail::formatted("set_parameters: {} arrays for {} parameters", values.size(), fields.size()));
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    if (values[i].shape() != fields[i]->shape()) {
      throw ShapeError(detail::formatted("set_parameters: parameter {} has the shape {}, not {}", i, fields[i]->shape(),
                                         values[i].shape()));
    }
  }
  detail::module_walk::assign(fields, values);
}

KILN_INLINE StateDict Module::state_dict() const {
  using namespace detail::module_walk;
  StateDict state;
  each_array(listable(*this), "", [&](Module&, const std::string& prefix, const Member& member) {
    if (!state.emplace(prefix + member.name, *member.array).second) {
      throw Error(detail::formatted("state_dict: two members are named {:?}", prefix + member.name));
    }
  });
  return state;
}

KILN_INLINE LoadResult Module::load_state_dict(const StateDict& state, const LoadOptions& options) {
  const detail::StateMatch match(detail::types_of(state), *this, options);
  std::map<Array*, Array> fitted;
  for (const auto& [key, field] : match.sources) fitted[field] = detail::fit_array(key, state.at(key), field->dtype());
  for (const auto& [field, value] : fitted) *field = value;
  return match.unmatched;
}

KILN_INLINE void Module::to(DType dtype) {
  if (!is_float(dtype))
    throw TypeError(detail::formatted("Module::to: parameters must be floating-point, not {}", dtype));
  detail::module_walk::each_array(*this, "", [&](Module&, const std::string&, const Member& member) {
    if (is_float(member.array->dtype())) *member.array = astype(*member.array, dtype);
  });
}

KILN_INLINE void Module::train(bool on) {
  training_ = on;
  for (const Member& member : members()) {
    if (member.module) member.module->train(on);
  }
}

KILN_INLINE Members ParameterList::members() {
  Members members;
  for (Array& value : values_) members.emplace_back(std::to_string(members.size()), value);
  return members;
}

KILN_INLINE ValueAndGrad value_and_grad(Module& module, const std::function<Array()>& loss) {
  using namespace detail::module_walk;
  const detail::ModuleFields members(module);
  const Arrays all = values_of(members.parameters);
  std::vector<Array*> trained;
  for (size_t k = 0; k < all.size(); ++k) {
    if (!members.frozen[k]) trained.push_back(members.parameters[k]);
  }
  if (trained.empty() && !all.empty())
    throw Error(
        "nn::value_and_grad: all of the module's parameters are frozen. Unfreeze those that are to be trained.");

  // Gradients flow only through a function's arguments, so those stand in for the parameters during the call.
  struct Loan {
    Module& module;
    const std::vector<Array*>& fields;
    Arrays originals = values_of(fields);
    ~Loan() {
      // A loss that adds or replaces layers may have freed the fields. The stand-ins then stay, with the same values.
      if (count_listed(module, fields) == fields.size()) assign(fields, originals);
    }
  } loan{module, trained};

  bool used = loan.fields.empty();
  const auto on_arguments = [&](const Arrays& arguments) {
    assign(loan.fields, arguments);
    const uint64_t empties = detail::empty_arrays_made();
    const auto buffers = [&] { return detail::ModuleFields(module).buffers; };  // the loss may replace layers
    Array value = members.buffers.empty() ? loss() : detail::forward_pass(module, buffers, loss);
    used = used || detail::empty_arrays_made() != empties ||
           (value.detail_node() && detail::node_of(value).traces.latest == detail::node_of(arguments[0]).traces.latest);
    return value;
  };
  ValueAndGrad result = kiln::value_and_grad(on_arguments, loan.originals);
  // A gradient that is taken within the loss leaves its own trace on the value, and then only the gradients tell.
  if (!used && std::ranges::all_of(result.grads, [](const Array& grad) { return detail::is_constant(grad, 0); })) {
    throw Error(
        "nn::value_and_grad: the loss uses none of the module's parameters, but for any that are frozen. Does it use a "
        "copy, such as a Sequential or a lambda holds? Give the module that the loss calls, and call it within the "
        "loss.");
  }
  Arrays grads;
  grads.reserve(all.size());
  for (size_t k = 0, next = 0; k < all.size(); ++k)
    grads.push_back(members.frozen[k] ? detail::constant_like(all[k], 0) : std::move(result.grads[next++]));
  result.grads = std::move(grads);
  return result;
}

KILN_INLINE void save(const std::filesystem::path& path, const Module& module) {
  save_safetensors(path, module.state_dict());
}

KILN_INLINE LoadResult load(const std::filesystem::path& path, Module& module, const LoadOptions& options) {
  detail::StateFile file(path);
  if (file.contents().metadata().contains(detail::checkpoint_key) && options.prefix.empty()) {
    detail::throw_file_error(
        "load", path,
        "it is a training checkpoint. Use optim::load_checkpoint, or for its weights alone the prefix \"model.\".");
  }
  LoadResult unmatched = file.plan(module, options);
  file.commit();
  return unmatched;
}

}  // namespace kiln::nn
