// The child of a fork() has none of the driver's threads, and any lock that another thread held stays locked. So it
// would wait for ever, and is refused before it takes a lock or calls the driver.
#pragma once

#include <atomic>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

/// Whether this process was forked from one that had started a driver.
inline constinit std::atomic<bool> forked = false;

/// Called before a driver may start its threads.
KILN_INLINE void watch_for_forks();

[[noreturn]] KILN_INLINE void throw_forked();

inline void refuse_if_forked() {
  if (forked.load(std::memory_order_relaxed)) throw_forked();
}

}  // namespace kiln::detail
