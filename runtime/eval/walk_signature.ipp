// Ends the signature that the walk began, and writes it again as an outline.
#pragma once

#include "walk.hpp"

namespace kiln::detail {

KILN_INLINE void Walk::sign_window(const Entry& entry) {
  const Memory& memory = windows_[entry.window];
  if (memory.plain()) return signature_.add_plain_buffer(memory.buffer, entry.node->dtype(), entry.node->size());
  Layout within;
  signature_.add_operation(reach_of(entry, within));
  signature_.add_layout(within);
}

// The counts at the end say where the entries, and then the stored ones, stop.
KILN_INLINE void Walk::sign_decisions(PlanOptions options) {
  size_t stored = 0, donated = 0;
  for (const int k : lasting_) {
    if (!entries_[k].stored) continue;
    signature_.add(k);
    ++stored;
  }
  for (size_t k = 0; k < buffers_.size(); ++k) {
    if (buffers_[k].donated_bytes == 0) continue;
    signature_.add(k);
    signature_.add_size(buffers_[k].donated_bytes);
    ++donated;
  }
  signature_.add(reinterpret_cast<uintptr_t>(context_), donated,
                 entries_.size() << 32 | stored << 2 | (options.fusion ? 2U : 0U) | (options.sparing ? 1U : 0U));
}

KILN_INLINE Digest Walk::digest(PlanOptions options) {
  for (size_t k = 0; k < windows_.size() && (!bases_.empty() || has_sequences_); ++k) {
    const InputBuffer& input = buffers_[windows_[k].buffer];
    if (input.has_fixed_windows())  // the first pass took them for floating
      signature_.add(k, windows_[k].plain() ? Size() : layouts_[windows_[k].layout].offset, (*input.buffer)->bytes);
  }
  sign_decisions(options);
  return signature_.digest();
}

KILN_INLINE void Walk::outline_recipe(Recipe& recipe) {
  std::vector<int64_t>& numbers = outline_.numbers;
  const size_t first = numbers.size();
  part_.clear(), part_.set_numbers_apart(&numbers);
  part_.add_operation(recipe.operation);
  recipe.structure = part_.digest();
  recipe.numbers.assign(numbers.data() + first, numbers.data() + numbers.size());
  numbers.resize(first);
}

KILN_INLINE const Outline& Walk::outline(PlanOptions options) {
  signature_.clear(), outline_.numbers.clear();
  signature_.set_numbers_apart(&outline_.numbers);
  for (const Entry& entry : entries_) {
    if (entry.window >= 0) {
      sign_window(entry);
      continue;
    }
    Recipe& recipe = *entry.node->recipe;
    if (recipe.numbers.empty()) outline_recipe(recipe);
    for (const int64_t number : recipe.numbers) outline_.numbers.push_back(number);
    sign_pending(entry, recipe.structure);
  }
  sign_decisions(options);
  outline_.structure = signature_.digest();
  return outline_;
}

}  // namespace kiln::detail
