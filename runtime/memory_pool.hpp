// Device memory, kept for reuse: creating and freeing a buffer costs as much as a dozen launches.
#pragma once

#include <mutex>
#include <unordered_map>
#include <vector>

#include "context.hpp"
#include "device.hpp"
#include "opencl/driver.hpp"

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

 private:
  struct Lease;

  KILN_INLINE Owned<cl_mem> take(int64_t size);
  KILN_INLINE Owned<cl_mem> make(int64_t size);
  KILN_INLINE Owned<cl_mem> try_to_make(int64_t size) const;
  KILN_INLINE void give_back(Owned<cl_mem> memory, int64_t size);
  KILN_INLINE void drop_spares();
  KILN_INLINE int64_t limit() const;

  const Queue& queue_;
  const DeviceInfo& device_;

  std::mutex mutex_;                                                // over the rest
  std::unordered_map<int64_t, std::vector<Owned<cl_mem>>> spares_;  // by size class
  int64_t spare_bytes_ = 0, leased_bytes_ = 0, most_leased_bytes_ = 0;
};

}  // namespace kiln::detail
