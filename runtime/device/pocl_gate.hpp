// PoCL 3 aborts the process if it is asked for the binary of a kernel that is running: the request loads a second copy
// of the kernel, and the run then releases that one. So on PoCL the asking and the launching take turns. Launches lose
// little by it, since PoCL starts no kernel while it makes a binary.
#pragma once

#include <mutex>
#include <shared_mutex>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

/// Shared around each launch on a PoCL device.
KILN_INLINE std::shared_mutex& pocl_gate();

/// Waits until no PoCL device runs a kernel of Kiln's. None does until the lock is released.
KILN_INLINE std::unique_lock<std::shared_mutex> halt_pocl();

}  // namespace kiln::detail
