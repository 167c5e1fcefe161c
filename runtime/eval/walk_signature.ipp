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
  for (size_t k = 0; k < entries_.size(); ++k) {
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

KILN_INLINE const Outline& Walk::outline(PlanOptions options) {
  signature_.clear(), outline_.numbers.clear();
  signature_.set_numbers_apart(&outline_.numbers);
  for (const Entry& entry : entries_) {
    if (entry.window >= 0) {
      sign_window(entry);
    } else {
      signature_.add_operation(entry.node->operation());
      sign_edges(entry);
    }
  }
  sign_decisions(options);
  outline_.structure = signature_.digest();
  return outline_;
}

}  // namespace kiln::detail
