#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../host/fork.hpp"
#include "../host/recycler.hpp"
#include "../host/text.hpp"
#include "../opencl/host_room.hpp"
#include "../profile/counters.hpp"
#include "../profile/stage.hpp"
#include "../settings/settings.hpp"
#include "memory_pool.hpp"

namespace kiln::detail {
namespace memory_pool {

// A CPU's buffers ask for huge pages from this size on. Maps and gathers of 64 MiB then took 5 to 20% less time.
inline constexpr int64_t least_huge = 4 << 20;

inline uint64_t key(const Owned<cl_mem>& memory) { return reinterpret_cast<uintptr_t>(memory.get()); }

}  // namespace memory_pool

KILN_INLINE int64_t size_class(int64_t bytes) {
  const auto octave = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)));
  const int64_t step = std::max<int64_t>(256, octave >> (bytes < (1 << 20) ? 3 : 7));
  return std::max(step, (bytes + step - 1) & -step);
}

struct MemoryPool::Lease : Buffer {
  Lease(MemoryPool& pool, int64_t asked, int64_t size) : pool(pool), size(size) {
    handle = pool.take(size).release();
    bytes = asked;
    counters().use(bytes);
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    counters().bytes_in_use -= bytes;
    if (!forked) pool.give_back(Owned<cl_mem>(static_cast<cl_mem>(handle)), size);
  }

  MemoryPool& pool;
  int64_t size;
};

KILN_INLINE BufferRef MemoryPool::allocate(int64_t bytes) {
  if (bytes > device_.largest_allocation_bytes) {
    refuse(formatted("allocate {}, which is more than the largest single allocation of {},", format_bytes(bytes),
                     format_bytes(device_.largest_allocation_bytes)));
  }
  return std::allocate_shared<Lease>(Recycler<Lease>(), *this, bytes,
                                     std::min(size_class(bytes), device_.largest_allocation_bytes));
}

KILN_INLINE Owned<cl_mem> MemoryPool::take(int64_t size) {
  std::unique_lock lock(mutex_);
  note_failures();
  if (leased_bytes_ + size <= limit()) {
    leased_bytes_ += size;
    most_leased_bytes_ = std::max(most_leased_bytes_, leased_bytes_);
    if (const auto found = spares_.find(size); found != spares_.end() && !found->second.empty()) {
      Owned<cl_mem> memory = std::move(found->second.back());
      found->second.pop_back();
      spare_bytes_ -= size;
      return memory;
    }
    // A program whose sizes keep changing must not fill the device with buffers that it will never ask for again.
    const bool hoarding = spare_bytes_ > std::max(2 * most_leased_bytes_, device_.memory_bytes / 16);
    const bool crowded = hoarding || leased_bytes_ + spare_bytes_ > limit();
    lock.unlock();
    if (crowded) drop_spares();
    if (Owned<cl_mem> memory = make(size)) return memory;
  } else {
    lock.unlock();
  }
  refuse(formatted("allocate {}", format_bytes(size)));
}

// `size` is already counted as leased, so that threads cannot pass the limit together.
KILN_INLINE Owned<cl_mem> MemoryPool::make(int64_t size) {
  const StageTimer timer(Stage::allocate, size);
  Owned<cl_mem> memory;
  const auto settle = [&] {
    const std::lock_guard lock(mutex_);
    if (memory) made_.insert(memory_pool::key(memory));
    if (!memory) leased_bytes_ -= size;
  };
  try {
    memory = try_to_make(size);
    if (!memory) trim();
    if (!memory) memory = try_to_make(size);
  } catch (...) {
    settle();
    throw;
  }
  settle();
  return memory;
}

KILN_INLINE Owned<cl_mem> MemoryPool::try_to_make(int64_t size) const {
  const bool on_host = device_.kind == DeviceKind::cpu;
  if (on_host && !host_can_spare(size)) return nullptr;
  // Without this flag PoCL finds the memory later, and aborts if there is none.
  const cl_mem_flags flags = CL_MEM_READ_WRITE | (on_host ? CL_MEM_ALLOC_HOST_PTR : 0);
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> memory(clCreateBuffer(queue_.context.get(), flags, static_cast<size_t>(size), nullptr, &status));
  // Drivers find the memory only at its first use. Using it now makes a shortage show before any kernel depends on it.
  if (status == CL_SUCCESS) {
    const cl_uint zero = 0;
    status = clEnqueueFillBuffer(queue_.commands.get(), memory.get(), &zero, sizeof zero, 0, sizeof zero, 0, nullptr,
                                 nullptr);
  }
  if (is_shortage(status) || status == CL_OUT_OF_RESOURCES) return nullptr;
  check(status, "an allocation");
  if (on_host && size >= memory_pool::least_huge && is_pocl(device_.platform)) use_huge_pages(memory.get(), size);
  return memory;
}

// A mapping of PoCL's is the buffer's own memory, and its address is known at once.
KILN_INLINE void MemoryPool::use_huge_pages(cl_mem memory, int64_t size) const {
  cl_command_queue commands = queue_.commands.get();
  const auto bytes = static_cast<size_t>(size);
  void* const start =
      clEnqueueMapBuffer(commands, memory, CL_FALSE, CL_MAP_READ, 0, bytes, 0, nullptr, nullptr, nullptr);
  if (start == nullptr) return;
  ask_for_huge_pages(start, bytes);
  check(clEnqueueUnmapMemObject(commands, memory, start, 0, nullptr, nullptr), "clEnqueueUnmapMemObject");
}

KILN_INLINE void MemoryPool::give_back(Owned<cl_mem> memory, int64_t size) {
  const std::lock_guard lock(mutex_);
  if (!lost_.empty()) lost_.erase(memory_pool::key(memory));
  spares_[size].push_back(std::move(memory));
  spare_bytes_ += size;
  leased_bytes_ -= size;
}

KILN_INLINE void MemoryPool::drop_spares() {
  decltype(spares_) dropped;  // released after the lock
  {
    const std::lock_guard lock(mutex_);
    dropped.swap(spares_);
    spare_bytes_ = 0;
  }
  // The driver keeps a buffer for the launches that it has, but knows nothing of the courier's.
  const bool held_up = queue_.courier->catch_up() != CL_SUCCESS;
  for (auto& [size, spares] : dropped) {
    for (Owned<cl_mem>& memory : spares) {
      const bool needed = held_up && queue_.courier->mentions(memory_pool::key(memory));
      const std::lock_guard lock(mutex_);
      if (!needed) made_.erase(memory_pool::key(memory));
      if (needed) spares_[size].push_back(std::move(memory)), spare_bytes_ += size;
    }
  }
}

// Under the lock, and before any buffer is leased anew.
KILN_INLINE void MemoryPool::note_failures() {
  if (const int failures = *queue_.failures; std::exchange(failures_noted_, failures) == failures) return;
  lost_ = made_;
  for (const auto& [size, spares] : spares_) {
    for (const Owned<cl_mem>& memory : spares) lost_.erase(memory_pool::key(memory));
  }
}

KILN_INLINE void MemoryPool::require_sound(uint64_t handle) {
  const std::lock_guard lock(mutex_);
  note_failures();
  if (!lost_.contains(handle)) return;
  throw DeviceError(formatted(
      "this array, or one that it is computed from, was lost when {} failed while running earlier work. Make it anew.",
      device_.name));
}

KILN_INLINE void MemoryPool::trim() {
  drop_spares();
  wait_for_all(queue_);
}

KILN_INLINE int64_t MemoryPool::limit() const {
  return std::min(memory_limit().value_or(device_.memory_bytes), device_.memory_bytes);
}

KILN_INLINE void MemoryPool::refuse(std::string_view attempt) {
  const std::lock_guard lock(mutex_);
  const bool limited = limit() < device_.memory_bytes;
  throw OutOfMemory(formatted(
      "out of memory: cannot {} on {}. {} are in use, and the limit is {}{}. Try a smaller batch or dtype, drop the "
      "arrays that are no longer needed, or {}.",
      attempt, device_.name, format_bytes(leased_bytes_), format_bytes(limit()), limited ? " (KILN_MEMORY_LIMIT)" : "",
      limited             ? "raise the limit"
      : host_is_limited() ? "raise the process's limit (ulimit)"
                          : "stop other programs on the device"));
}

}  // namespace kiln::detail
