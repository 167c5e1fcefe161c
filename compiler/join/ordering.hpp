// How one work-group waits for others of its launch, and then sees what they stored. OpenCL 1.2 promises nothing of the
// kind, so each way is for devices that are known to keep it.
//
//   count_as_done(count)        adds 1, after all that the work-group has stored before its last barrier
//   await_count(count, wanted)  returns when so many are counted. Past a barrier, the work-group sees their stores
//   fetch_ahead(address)        starts to bring a line of 128 bytes into the cache that all compute units share
#pragma once

#include <string_view>

namespace kiln::detail {

/// From compute capability 7.0 on. An acquiring load empties the compute unit's own cache, so those that are far from
/// their turn look less often. A wait cannot last; if a faulty device makes it, the launch fails after some seconds.
inline constexpr std::string_view ordering_by_ptx = R"(void count_as_done(global uint* count) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" :: "l"((ulong)count) : "memory");
}

void await_count(global uint* count, uint wanted) {
  for (uint looks = 0, seen;; ++looks) {
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"((ulong)count) : "memory");
    if (seen >= wanted) return;
    if (looks == 1 << 24) asm volatile("trap;");
    asm volatile("nanosleep.u32 %0;" :: "r"(wanted - seen));
  }
}

void fetch_ahead(global const char* address) { asm volatile("prefetch.global.L2 [%0];" :: "l"((ulong)address)); }
)";

/// A CPU's caches are coherent. It gains nothing from joined launches, but can test them.
inline constexpr std::string_view ordering_by_atomics = R"(void count_as_done(global uint* count) { atomic_inc(count); }

void await_count(global uint* count, uint wanted) {
  while (atomic_or(count, 0) < wanted) {
  }
}

void fetch_ahead(global const char* address) { prefetch(address, 128); }
)";

}  // namespace kiln::detail
