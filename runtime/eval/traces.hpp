// Which value_and_grad calls a node descends from. While one of those lasts, the node keeps its inputs; the calls of
// other threads do not concern it.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace kiln::detail {

/// Calls are numbered from 1, and each takes a slot while it lasts. If there are too few they share.
struct Traces {
  /// The number of the call that found each slot empty; 0 while it is. Written under the graph's lock.
  static inline constinit std::array<std::atomic<uint64_t>, 64> holders{};

  uint64_t latest = 0;  // the highest number
  uint64_t slots = 0;   // a bit for each call

  /// The slots of the calls that still last. One that has changed hands has a number above `latest`.
  uint64_t lasting() const {
    uint64_t found = 0;
    for (uint64_t rest = slots; rest != 0; rest &= rest - 1) {
      const int slot = std::countr_zero(rest);
      const uint64_t holder = holders[slot].load(std::memory_order_relaxed);
      if (holder != 0 && holder <= latest) found |= uint64_t{1} << slot;
    }
    return found;
  }

  void inherit(const Traces& from) {
    // A slot that has changed hands may stay only as long as `latest` does not rise.
    if (from.latest > latest) slots = lasting(), latest = from.latest;
    slots |= from.latest == latest ? from.slots : from.lasting();
  }
};

}  // namespace kiln::detail
