// Under a limit on the process's memory, such as `ulimit -v`, a driver that finds no room for its own needs aborts the
// process. So Kiln looks first, and leaves it some.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

KILN_INLINE bool host_is_limited();

/// Whether the driver may be given so much of the host's memory to keep.
KILN_INLINE bool host_can_spare(int64_t bytes);

/// Asks the system to back so many bytes with its huge pages, where it has any.
KILN_INLINE void ask_for_huge_pages(void* memory, size_t bytes);

/// Throws OutOfMemory unless the driver can have so many MiB for a while. `task` continues "needs ... to".
KILN_INLINE void require_host_room(int64_t mebibytes, std::string_view task);

}  // namespace kiln::detail
