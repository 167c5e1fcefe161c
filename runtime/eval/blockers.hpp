// A pending value that the program has put aside, such as a probe of one row, keeps the array that it follows from. A
// write to that array would then move all of it. So a small one is evaluated along with the write, unasked.
#pragma once

#include <cstdint>
#include <vector>

#include "walk.hpp"

namespace kiln::detail {

/// Used under the graph's lock.
class Blockers {
 public:
  /// Those outside the walk that alone keep its places from overwriting their bases.
  KILN_INLINE std::vector<NodeRef> find(const Walk& walk);

 private:
  int64_t debt_ = 0;  // the bytes of contested bases that have yet to pay for the last look
};

}  // namespace kiln::detail
