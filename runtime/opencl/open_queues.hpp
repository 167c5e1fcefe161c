// The queues of the devices that are open, for those who must wait for all of them.
#pragma once

#include <vector>

#include "driver.hpp"

namespace kiln::detail {

/// The queue must never be destroyed.
KILN_INLINE void add_open_queue(const Queue& queue);

KILN_INLINE std::vector<const Queue*> open_queues();

}  // namespace kiln::detail
