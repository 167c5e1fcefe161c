// Keeps writing to the disk cache off the path to a result. On PoCL, asking for a binary is a second compile, and holds
// up the first launch; so writes wait until none has been added for a moment, and are then done by a thread of their
// own.
#pragma once

#include <functional>

#include "../../compiler/linkage.hpp"

namespace kiln::detail {

/// What `write` throws is dropped: its kernel will be built again some day.
KILN_INLINE void write_later(std::function<void()> write);

/// Returns when all that was put off is on disk.
KILN_INLINE void finish_cache_writes();

}  // namespace kiln::detail
