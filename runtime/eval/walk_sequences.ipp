// Finds the evaluated arrays that a plain loop steps through, so that the plan may know where their slices lie.
#pragma once

#include <algorithm>

#include "walk.hpp"

namespace kiln::detail {

namespace stepping {

struct Slice {
  int buffer;
  uint64_t made;
  int64_t start;
  auto operator<=>(const Slice&) const = default;
};

/// Whether each step of a loop takes a few of these, each of which moves on by a fixed distance. The first and the last
/// few may be from before and after the loop.
inline bool move_evenly(std::span<const Slice> slices) {
  constexpr size_t odd = 6, most_in_a_step = 12;
  for (size_t period = 1; period <= most_in_a_step && slices.size() >= std::max(Walk::shortest_sequence, 8 * period);
       ++period) {
    const auto distance = [&](size_t k) { return slices[k].start - slices[k - period].start; };
    size_t k = odd + 2 * period;
    while (k + odd < slices.size() && distance(k) == distance(k - period)) ++k;
    if (k + odd >= slices.size()) return true;
  }
  return false;
}

}  // namespace stepping

// Slices that a program picks in any other order stay floating, so that all orders share a plan.
KILN_INLINE void Walk::find_sequences() {
  Scratch<stepping::Slice> slices;
  for (const Entry& entry : entries_) {
    if (entry.window < 0 || windows_[entry.window].plain()) continue;
    const Memory& memory = windows_[entry.window];
    slices.push_back({memory.buffer, entry.node->serial, layouts_[memory.layout].offset});
  }
  std::sort(slices.begin(), slices.end());
  for (size_t first = 0, end = 0; first < slices.size(); first = end) {
    while (end < slices.size() && slices[end].buffer == slices[first].buffer) ++end;
    if (stepping::move_evenly(std::span(slices).subspan(first, end - first)))
      buffers_[slices[first].buffer].sequence = has_sequences_ = true;
  }
}

}  // namespace kiln::detail
