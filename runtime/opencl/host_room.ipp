#pragma once

#ifndef _WIN32
#include <sys/mman.h>
#include <sys/resource.h>
#endif

#include <cstddef>
#include <memory>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "host_room.hpp"

namespace kiln::detail {
namespace host_room {

inline constexpr int64_t mib = int64_t{1} << 20;

inline bool has([[maybe_unused]] int64_t bytes) {
#ifndef _WIN32
  if (!host_is_limited()) return true;
  const auto size = static_cast<size_t>(bytes);
  void* const trial = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) return false;
  munmap(trial, size);
#endif
  return true;
}

}  // namespace host_room

KILN_INLINE bool host_is_limited() {
#ifndef _WIN32
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) return true;
  }
#endif
  return false;
}

// Large arrays are refused sooner, so that small work goes on after them.
KILN_INLINE bool host_can_spare(int64_t bytes) {
  using host_room::mib;
  return host_room::has(bytes + (bytes < mib ? 8 : 32) * mib);
}

KILN_INLINE void ask_for_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t page = 2 * host_room::mib;
  if (std::align(page, page, memory, bytes) != nullptr) madvise(memory, bytes / page * page, MADV_HUGEPAGE);
#endif
}

KILN_INLINE void require_host_room(int64_t mebibytes, std::string_view task) {
  if (host_room::has(mebibytes * host_room::mib)) return;
  throw OutOfMemory(
      formatted("out of memory: the driver needs {} MiB to {}, which the process's limit (ulimit) does not leave. "
                "Drop the arrays "
                "that are no longer needed, or raise the limit.",
                mebibytes, task));
}

}  // namespace kiln::detail
