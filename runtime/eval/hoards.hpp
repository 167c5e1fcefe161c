// A pending value keeps its inputs, which an eager library would have freed. Where they are larger than the value
// itself, as with the norm of each step's weights or a sum that is never read, it hoards memory, and is worth
// evaluating unasked. So does a small slice that is all that is left of its array.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "walk.hpp"

namespace kiln::detail {

/// What the memory limit leaves beside `bytes`.
KILN_INLINE int64_t room_beside(int64_t bytes);

class Hoards {
 public:
  /// Whether the memory in use has grown enough for another look. It is cheap, and needs no lock.
  KILN_INLINE bool worth_a_look();

  /// The values that have hoarded for several looks, oldest first. A graph that is about to be evaluated anyway is so
  /// left in one piece, unless half of the limit is used. Under the graph's lock, like the rest.
  KILN_INLINE std::vector<NodeRef> find_lasting();

  /// Growth is counted from here.
  KILN_INLINE void mark_level();

  /// All that hoard, but for those that `walk` came to, if it is given. These use it up.
  KILN_INLINE static std::vector<NodeRef> find_all(const Walk* walk);

  /// Those that would hoard what the walk has decided to store, unless they were evaluated with it.
  KILN_INLINE static std::vector<NodeRef> find_dependants(const Walk& walk);

 private:
  std::atomic<int64_t> at_look_ = 0, lowest_ = 0;  // bytes in use: at the last look, and since
  std::atomic<int64_t> nodes_ = 0,
                       debt_ = 0;  // that the last look went over, and the calls that have yet to pay for it
};

}  // namespace kiln::detail
