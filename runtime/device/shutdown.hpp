// A clean exit with work still queued.
#pragma once

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

/// Sees to it that the queues are finished and the disk cache is written while the drivers are still whole. Called by
/// each thread that may have set a driver's compiler going.
KILN_INLINE void settle_before_exit();

/// Whether a driver may be gone: static objects are being destroyed, or this is the child of a fork.
KILN_INLINE bool exiting();

}  // namespace kiln::detail
