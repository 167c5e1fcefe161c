#pragma once

#include <algorithm>
#include <bit>
#include <optional>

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
               : fmt::format("its {} is {}, and the optimiser's is {}", key, value(saved), value(own));
  };
  std::string text = described("rule");
  if (!text.empty()) return text;
  Metadata either = saved;
  either.insert(own.begin(), own.end());
  for (const auto& option : either) {
    if (const std::string more = described(option.first); !more.empty()) text += (text.empty() ? "" : "; ") + more;
  }
  return text;
}

inline int64_t steps_in(StateFile& file) {
  const auto& entries = file.contents().entries();
  const auto count = entries.find(std::string("optimizer.") + optimizer_state::count_key);
  const bool counted = count != entries.end() && count->second.shape.elements() == 1;
  const auto keys =
      std::ranges::count_if(entries, [](const auto& item) { return item.first.starts_with("optimizer."); });
  return optimizer_state::steps_behind(static_cast<size_t>(keys),
                                       counted ? std::optional(file.numbers<int64_t>(count->first)[0]) : std::nullopt);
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
  extract_rule(notes);  // they may be all the metadata of another checkpoint
  for (const auto& [key, value] : optimizer.describe_rule()) notes[std::string(rule_prefix) + key] = value;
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
    detail::throw_file_error(
        "load", path,
        fmt::format("it is a checkpoint of version {:?}, and this Kiln reads version {}", found.mapped(), version));
  }

  const std::string other_rule = difference(extract_rule(notes), optimizer.describe_rule());
  const int64_t steps = steps_in(file);
  Arrays slots = optimizer.initial_state();
  file.plan("model.", optimizer.module());
  file.require(other_rule.empty() ? "the optimiser's state" : other_rule, "optimizer.", optimizer.named(slots, steps));
  if (!other_rule.empty()) {
    detail::throw_file_error("load", path,
                             other_rule +
                                 ". Make the optimiser as it was. To change the rule, pass the arrays of "
                                 "load_safetensors to load_state_dict.");
  }
  file.require("the random state", "random.", random_state());
  file.require("the schedule", "schedule.", exact_rate(0));
  const auto stream = file.numbers<uint64_t>("random.state"), rate = file.numbers<uint64_t>("schedule.lr_bits");
  for (size_t i = 0; steps > 0 && i < slots.size(); ++i) file.plan("optimizer." + optimizer.key_of_slot(i), slots[i]);

  file.commit(&optimizer.state_);
  optimizer.state_ = std::move(slots);
  optimizer.steps_ = steps;
  optimizer.lr = std::bit_cast<double>(rate[0]);
  random::set_state({stream[0], stream[1]});
  return notes;
}

}  // namespace kiln::optim
