// How many nodes evaluating a new one would take.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "node.hpp"

namespace kiln::detail {

/// The sum over inputs counts a shared ancestor many times. So the estimate is also held to that of the heaviest input,
/// plus all the nodes made since that one.
class Estimate {
 public:
  void add(const Node& operand) {
    const uint32_t pending = operand.pending.load(std::memory_order_relaxed);
    sum_ += pending;
    if (pending > most_) most_ = pending, heaviest_ = operand.serial;
  }
  uint32_t pending(uint64_t serial) const {
    return static_cast<uint32_t>(std::min<uint64_t>(std::min(sum_, most_ + serial - heaviest_), UINT32_MAX));
  }

 private:
  uint64_t sum_ = 1, most_ = 0, heaviest_ = 0;
};

}  // namespace kiln::detail
