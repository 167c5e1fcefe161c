#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "../../compiler/base/format.hpp"
#include "../../runtime/host/user_file.hpp"
#include "../core/creation.hpp"
#include "../nn/state_file.hpp"
#include "../random/random.hpp"
#include "checkpoint.hpp"

namespace kiln::detail::checkpoint {

inline constexpr const char* version = "1";

/// In the metadata, before each key of describe_rule().
inline constexpr std::string_view rule_prefix = "kiln_checkpoint.optimizer.";

inline void add_part(nn::StateDict& whole, const std::string& prefix, const nn::StateDict& part) {
  for (const auto& [key, value] : part) whole.emplace(prefix + key, value);
}

inline nn::StateDict random_state() {
  const auto [seed, counter] = random::state();
  return {{"state", array(std::vector{seed, counter})}};
}

/// The learning rate's bits, which the optimiser's own state rounds on a device without f64.
inline nn::StateDict exact_rate(double rate) {
  return {{"lr_bits", array(std::vector{std::bit_cast<uint64_t>(rate)}, Shape{})}};
}

inline nn::StateDict run_state(const optim::Optimizer& optimizer) {
  const std::vector<bool> frozen = optimizer.module().frozen();
  return {{"steps", array(std::vector{optimizer.steps()}, Shape{})},
          {"frozen", array(std::vector<uint8_t>(frozen.begin(), frozen.end()))}};
}

inline nn::StateDict scaler_state(const optim::GradScaler& scaler) {
  return {{"scale", scaler.scale}, {"growth_tracker", scaler.growth_tracker}};
}

/// Takes the optimiser's rule out of the notes.
inline Metadata extract_rule(Metadata& notes) {
  Metadata rule;
  std::erase_if(notes, [&](const auto& note) {
    return note.first.starts_with(rule_prefix) &&
           rule.emplace(note.first.substr(rule_prefix.size()), note.second).second;
  });
  return rule;
}

/// Such as "its beta1 is 0.9, and the optimiser's is 0.8". Empty if they agree, or if the file does not say.
inline std::string difference(const Metadata& saved, const Metadata& own) {
  if (saved.empty()) return {};
  const auto described = [&](const std::string& key) {
    const auto value = [&](const Metadata& rule) { return rule.contains(key) ? rule.at(key) : "not set"; };
    return value(saved) == value(own)
               ? ""
               : formatted("its {} is {}, and the optimiser's is {}", key, value(saved), value(own));
  };
  std::string text = described("rule");
  if (!text.empty()) return text;
  Metadata either = saved;
  either.insert(own.begin(), own.end());
  constexpr int most_named = 8;
  int count = 0;
  for (const auto& option : either) {
    const std::string more = described(option.first);
    if (!more.empty() && ++count <= most_named) text += (text.empty() ? "" : "; ") + more;
  }
  return count > most_named ? formatted("{}; and {} more differ", text, count - most_named) : text;
}

/// The shapes of the arrays whose keys begin with `prefix`, by the rest of their keys.
inline std::map<std::string, Shape> part_of(const StateFile& file, const std::string& prefix) {
  std::map<std::string, Shape> shapes;
  for (const auto& [key, stored] : file.contents().entries()) {
    if (key.starts_with(prefix)) shapes.emplace(key.substr(prefix.size()), stored.shape);
  }
  return shapes;
}

}  // namespace kiln::detail::checkpoint

namespace kiln::optim {

KILN_INLINE void save_checkpoint(const std::filesystem::path& path, const Optimizer& optimizer, Metadata notes) {
  using namespace detail::checkpoint;
  nn::StateDict whole;
  add_part(whole, "model.", optimizer.module().state_dict());
  add_part(whole, "optimizer.", optimizer.state_dict());
  add_part(whole, "schedule.", exact_rate(optimizer.lr));
  add_part(whole, "random.", random_state());
  add_part(whole, "run.", run_state(optimizer));
  if (optimizer.scaler) add_part(whole, "scaler.", scaler_state(*optimizer.scaler));
  extract_rule(notes);  // they may be all the metadata of another checkpoint
  Metadata rule = optimizer.describe_rule();
  rule.merge(optimizer.describe_groups());
  for (const auto& [key, value] : rule) notes[std::string(rule_prefix) + key] = value;
  notes[detail::checkpoint_key] = std::string(version);
  save_safetensors(path, whole, notes);
}

KILN_INLINE Metadata load_checkpoint(const std::filesystem::path& path, Optimizer& optimizer) {
  using namespace detail::checkpoint;
  detail::StateFile file(path);
  Metadata notes = file.contents().metadata();
  const auto found = notes.extract(detail::checkpoint_key);
  if (!found) detail::throw_file_error("load", path, "it is no training checkpoint. For weights alone, use nn::load.");
  if (found.mapped() != version) {
    detail::throw_file_error("load", path,
                             detail::formatted("it is a checkpoint of version {:?}, and this Kiln reads version {}",
                                               found.mapped(), version));
  }

  Metadata rule = optimizer.describe_rule();
  rule.merge(optimizer.describe_groups());
  const std::string other_rule = difference(extract_rule(notes), rule);
  const auto count = [&](const std::string& key) { return file.numbers<int64_t>("optimizer." + key)[0]; };
  Optimizer::State state = optimizer.blank_for({part_of(file, "optimizer."), count});
  file.plan("model.", optimizer.module());
  file.require(other_rule.empty() ? "the optimiser's state" : other_rule, "optimizer.", optimizer.named(state));
  if (!other_rule.empty()) {
    detail::throw_file_error("load", path,
                             other_rule +
                                 ". Make the optimiser as it was. To change the rule, pass the arrays of "
                                 "load_safetensors to load_state_dict.");
  }
  file.require("the random state", "random.", random_state());
  file.require("the schedule", "schedule.", exact_rate(0));
  const auto stream = file.numbers<uint64_t>("random.state"), rate = file.numbers<uint64_t>("schedule.lr_bits");
  for (const auto& [key, field] : optimizer.fields_of(state)) file.plan("optimizer." + key, *field);

  // These parts are optional.
  int64_t steps = std::ranges::max(state.steps);
  std::vector<bool> frozen = optimizer.module().frozen();
  if (!part_of(file, "run.").empty()) {
    file.require("the run's state", "run.", run_state(optimizer));
    steps = file.numbers<int64_t>("run.steps")[0];
    const auto flags = file.numbers<uint8_t>("run.frozen");
    frozen.assign(flags.begin(), flags.end());
  }
  std::optional<GradScaler> scaler = optimizer.scaler;
  if (scaler && !part_of(file, "scaler.").empty()) {
    file.require("the scaler's state", "scaler.", scaler_state(*scaler));
    file.plan("scaler.scale", scaler->scale);
    file.plan("scaler.growth_tracker", scaler->growth_tracker);
  }

  file.commit(&optimizer.state_.arrays);
  detail::set_frozen(optimizer.module(), frozen);
  optimizer.state_ = std::move(state);
  optimizer.scaler = std::move(scaler);
  optimizer.steps_ = steps;
  optimizer.lr = std::bit_cast<double>(rate[0]);
  random::set_state({stream[0], stream[1]});
  return notes;
}

}  // namespace kiln::optim
