// Device memory, kept for reuse: creating and freeing a buffer costs as much as a dozen launches.
#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "../../compiler/base/error.hpp"
#include "../host/text.hpp"
#include "../opencl/driver.hpp"
#include "context.hpp"
#include "device.hpp"

namespace kiln::detail {

/// The size that serves a request: at most 1/8 more, and from 1 MiB on at most 1/128 more.
KILN_INLINE int64_t size_class(int64_t bytes);

class MemoryPool {
 public:
  MemoryPool(const Queue& queue, const DeviceInfo& device) : queue_(queue), device_(device) {}

  KILN_INLINE BufferRef allocate(int64_t bytes);

  /// Gives every spare buffer back to the driver, and waits until the driver can have freed it.
  KILN_INLINE void trim();

  /// Throws OutOfMemory. `attempt` continues "cannot ...".
  [[noreturn]] KILN_INLINE void refuse(std::string_view attempt);

  /// Calls `attempt`, and again after a trim if it runs out of memory. `what` continues "cannot ...".
  template <class Attempt>
  void with_room(std::string_view what, int64_t bytes, Attempt attempt) {
    for (const bool last : {false, true}) {
      try {
        return attempt();
      } catch (const OutOfMemory&) {
        if (last) refuse(std::string(what).append(" ").append(format_bytes(bytes)));
      }
      trim();
    }
  }

  /// Throws DeviceError for a buffer that was in use when the queue failed, since nobody knows what it holds.
  KILN_INLINE void require_sound(uint64_t handle);
  void require_sound(const Buffer& buffer) {
    if (*queue_.failures != 0) require_sound(reinterpret_cast<uintptr_t>(buffer.handle));
  }

 private:
  struct Lease;

  KILN_INLINE Owned<cl_mem> take(int64_t size);
  KILN_INLINE Owned<cl_mem> make(int64_t size);
  KILN_INLINE Owned<cl_mem> try_to_make(int64_t size) const;
  KILN_INLINE void use_huge_pages(cl_mem memory, int64_t size) const;
  KILN_INLINE void give_back(Owned<cl_mem> memory, int64_t size);
  KILN_INLINE void drop_spares();
  KILN_INLINE void note_failures();
  KILN_INLINE int64_t limit() const;

  const Queue& queue_;
  const DeviceInfo& device_;

  std::mutex mutex_;                                                // over the rest
  std::unordered_map<int64_t, std::vector<Owned<cl_mem>>> spares_;  // by size class
  int64_t spare_bytes_ = 0, leased_bytes_ = 0, most_leased_bytes_ = 0;
  std::unordered_set<uint64_t> made_, lost_;  // handles: of all buffers, and of those that require_sound() refuses
  int failures_noted_ = 0;
};

}  // namespace kiln::detail
