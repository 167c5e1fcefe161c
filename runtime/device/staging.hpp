// Copies between the host and a device, through chunks of pinned memory. The device reads those at the speed of the
// bus and in its own time, so an upload neither waits for the queue nor keeps the caller's memory.
#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "../opencl/driver.hpp"

namespace kiln::detail {

/// Copies past the processor's cache, to a place that is aligned to 16 bytes and that only the bus will read. memcpy
/// fetches each line before it overwrites it, which on a Xeon takes twice as long.
KILN_INLINE void copy_uncached(std::byte* to, const std::byte* from, size_t bytes);

class Staging {
 public:
  static constexpr size_t chunk_bytes = size_t{4} << 20;
  static constexpr size_t most_chunks = 64;  // a host that gets further ahead of its device waits

  /// `shares_memory`: the device is the host's processor.
  KILN_INLINE Staging(const Queue& queue, bool shares_memory);

  KILN_INLINE void write(cl_mem to, std::span<const std::byte> from, size_t offset = 0);
  KILN_INLINE cl_int enqueue_write(std::span<const Argument> what) const;  // for the courier
  KILN_INLINE void read(cl_mem from, size_t offset, std::span<std::byte> to);

  /// Host memory that the device can copy from and to.
  struct Pinned {
    Owned<cl_mem> memory;
    std::byte* mapped = nullptr;
  };
  KILN_INLINE Pinned pin(size_t bytes) const;

 private:
  /// Filled from its start by one thread at a time. Then it is retired, until the queue has passed `released`.
  struct Chunk : Pinned {
    size_t used = 0;
    Owned<cl_event> released{};
  };
  class Room;

  KILN_INLINE Chunk take(size_t bytes);

  /// Calls `copy(offset, bytes)` for each piece that fits a chunk.
  template <class Copy>
  void in_pieces(size_t bytes, Copy copy) const;

  const Queue& queue_;
  const bool shares_memory_;
  Owned<cl_command_queue> side_queue_;  // maps a new chunk without waiting for the kernels in the main one

  std::mutex mutex_;  // over the rest
  std::vector<Chunk> open_;
  std::deque<Chunk> retired_;
};

}  // namespace kiln::detail
