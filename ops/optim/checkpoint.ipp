#pragma once

#include <bit>

#include "../../compiler/graph/format.hpp"
#include "../../runtime/user_file.hpp"
#include "../creation.hpp"
#include "../random.hpp"
#include "checkpoint.hpp"

namespace kiln::detail::checkpoint {

inline constexpr const char* version = "1";

inline void add_part(nn::StateDict& whole, const std::string& prefix, const nn::StateDict& part) {
  for (const auto& [key, value] : part) whole.emplace(prefix + key, value);
}

inline nn::StateDict part_of(const nn::StateDict& whole, const std::string& prefix) {
  nn::StateDict part;
  for (const auto& [key, value] : whole) {
    if (key.starts_with(prefix)) part.emplace(key.substr(prefix.size()), value);
  }
  return part;
}

inline nn::StateDict random_state() {
  const auto [seed, counter] = random::state();
  return {{"state", array(std::vector{seed, counter})}};
}

/// The learning rate's bits, which the optimiser's own state rounds on a device without f64.
inline nn::StateDict exact_rate(double rate) {
  return {{"lr_bits", array(std::vector{std::bit_cast<uint64_t>(rate)}, Shape{})}};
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
  notes[detail::checkpoint_key] = std::string(version);
  save_safetensors(path, whole, notes);
}

KILN_INLINE Metadata load_checkpoint(const std::filesystem::path& path, Optimizer& optimizer) {
  using namespace detail::checkpoint;
  Metadata notes = load_safetensors_metadata(path);
  const auto found = notes.extract(detail::checkpoint_key);
  if (!found) detail::throw_file_error("load", path, "it is no training checkpoint. For weights alone, use nn::load.");
  if (found.mapped() != version) {
    detail::throw_file_error(
        "load", path,
        fmt::format("it is a checkpoint of version {:?}, and this Kiln reads version {}", found.mapped(), version));
  }

  const nn::StateDict whole = detail::load_state(path);
  detail::blame_file(path, [&] {
    // The optimiser either takes its part or refuses it whole, so it goes after the other checks and before any change.
    const auto model =
        detail::fit_state("the module's state", part_of(whole, "model."), optimizer.module().state_dict());
    const auto stream = detail::fit_state("the random state", part_of(whole, "random."), random_state())
                            .at("state")
                            .to_vector<uint64_t>();
    const auto rate =
        detail::fit_state("the schedule", part_of(whole, "schedule."), exact_rate(0)).at("lr_bits").item<uint64_t>();
    optimizer.load_state_dict(part_of(whole, "optimizer."));
    optimizer.lr = std::bit_cast<double>(rate);
    optimizer.module().load_state_dict(model);
    random::set_state({stream[0], stream[1]});
  });
  return notes;
}

}  // namespace kiln::optim
