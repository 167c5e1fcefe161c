// Where a graph that has passed the pending limit is cut. It is mostly a loop. If that is cut at the same place in its
// step each time, and with all its carries, then its parts share one plan, and none is computed twice.
#pragma once

#include <cstdint>
#include <vector>

#include "node.hpp"

namespace kiln::detail {

/// One thread's. It watches some nodes beyond the limit, and takes the next that is like the least of those. Used under
/// the graph's lock.
class Cutting {
 public:
  bool has_begun() const { return least_ != UINT64_MAX; }

  /// Of each node whose estimate is past the limit. It says yes within an eighth of the limit.
  KILN_INLINE bool is_due(const Node& node, uint32_t limit);

  /// The recent values that the program holds, and that have about as much pending behind them as `cut`. Its lane
  /// must not be busy.
  KILN_INLINE static std::vector<NodeRef> carries_beside(Node& cut, uint32_t limit);

 private:
  uint64_t least_ = UINT64_MAX;
};

}  // namespace kiln::detail
