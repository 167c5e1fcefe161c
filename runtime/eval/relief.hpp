// Frees the memory that values hoard, by evaluating them unasked. An error is left for whoever reads its value.
// A device whose lane is busy is passed over.
#pragma once

#include "lane.hpp"

namespace kiln::detail {

/// Of values that have hoarded for a while.
KILN_INLINE void relieve_in_passing(GraphLock& lock);

/// Of all but those that `refused` came to, if it is given, and of all memos. Says whether any gave way.
KILN_INLINE bool relieve_now(GraphLock& lock, const Walk* refused);

/// One attempt at values that nobody has asked for, and whose errors are therefore dropped.
KILN_INLINE bool succeeds(GraphLock& lock, Scratch<Node*> roots, bool sparing);

}  // namespace kiln::detail
