#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <future>
#include <thread>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "../host/background.hpp"
#include "../opencl/host_room.hpp"
#include "staging.hpp"

namespace kiln::detail {

KILN_INLINE void copy_uncached(std::byte* to, const std::byte* from, size_t bytes) {
  size_t done = 0;
#ifdef __SSE2__
  for (; done + sizeof(__m128i) <= bytes; done += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

/// Bytes of a chunk that this thread has to itself.
class Staging::Room {
 public:
  Room(Staging& staging, size_t bytes)
      : staging_(staging), chunk_(staging.take(bytes)), data_(chunk_.mapped + chunk_.used) {
    constexpr size_t alignment = 256;
    chunk_.used += (bytes + alignment - 1) / alignment * alignment;
  }
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room() {
    const std::lock_guard lock(staging_.mutex_);
    staging_.open_.push_back(std::move(chunk_));
  }

  std::byte* data() const { return data_; }

 private:
  Staging& staging_;
  Chunk chunk_;
  std::byte* data_;
};

KILN_INLINE Staging::Staging(const Queue& queue, bool shares_memory)
    : queue_(queue), shares_memory_(shares_memory), side_queue_(create_commands(queue.context.get(), queue.device)) {
  open_.push_back({pin(chunk_bytes)});  // pinning takes milliseconds, which the first result should not wait for
}

template <class Copy>
void Staging::in_pieces(size_t bytes, Copy copy) const {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t at = 0; (at = next.fetch_add(chunk_bytes)) < bytes;) copy(at, std::min(chunk_bytes, bytes - at));
  };
  // One core's memcpy is several times slower than the bus.
  size_t threads = shares_memory_ ? 1 : std::min<size_t>(bytes / (2 * chunk_bytes), 4);
  if (threads > 1) threads = std::min<size_t>(threads, std::thread::hardware_concurrency());
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < threads; ++i) others.push_back(in_background(work));
  work();
  for (auto& other : others) other.get();
}

KILN_INLINE void Staging::write(cl_mem to, std::span<const std::byte> from, size_t offset) {
  in_pieces(from.size(), [&](size_t at, size_t bytes) {
    const Room room(*this, bytes);
    if (shares_memory_) {
      std::memcpy(room.data(), from.data() + at, bytes);
    } else {
      copy_uncached(room.data(), from.data() + at, bytes);
    }
    const std::array<Argument, 4> what{{{reinterpret_cast<uintptr_t>(to), sizeof(cl_mem)},
                                        {offset + at, 8},
                                        {bytes, 8},
                                        {reinterpret_cast<uintptr_t>(room.data()), 8}}};
    if (queue_.courier->is_on_duty() && queue_.courier->post(nullptr, what, 0)) return;
    queue_.caught_up();
    check(enqueue_write(what), "clEnqueueWriteBuffer");
  });
}

KILN_INLINE cl_int Staging::enqueue_write(std::span<const Argument> what) const {
  // NOLINTBEGIN(performance-no-int-to-ptr)
  return clEnqueueWriteBuffer(queue_.commands.get(), reinterpret_cast<cl_mem>(what[0].bits), CL_FALSE, what[1].bits,
                              what[2].bits, reinterpret_cast<const void*>(what[3].bits), 0, nullptr, nullptr);
  // NOLINTEND(performance-no-int-to-ptr)
}

KILN_INLINE void Staging::read(cl_mem from, size_t offset, std::span<std::byte> to) {
  const auto read_into = [&](std::byte* host, size_t at, size_t bytes) {
    const cl_int status =
        clEnqueueReadBuffer(queue_.caught_up(), from, CL_TRUE, offset + at, bytes, host, 0, nullptr, nullptr);
    if (is_shortage(status)) throw_status(status, "clEnqueueReadBuffer");  // the read's own, so nothing is lost
    check_wait(queue_, status, "clEnqueueReadBuffer");
  };
  if (to.empty()) return;
  if (shares_memory_) return read_into(to.data(), 0, to.size());
  in_pieces(to.size(), [&](size_t at, size_t bytes) {
    const Room room(*this, bytes);
    read_into(room.data(), at, bytes);
    std::memcpy(to.data() + at, room.data(), bytes);
  });
}

KILN_INLINE Staging::Chunk Staging::take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  while (!open_.empty() && open_.back().used + bytes > chunk_bytes) {
    queue_.caught_up();
    open_.back().released = mark(queue_);
    retired_.push_back(std::move(open_.back()));
    open_.pop_back();
  }
  if (!open_.empty()) {
    Chunk chunk = std::move(open_.back());
    open_.pop_back();
    return chunk;
  }
  const bool may_grow = retired_.empty() || (retired_.size() < most_chunks && host_can_spare(chunk_bytes));
  if (!may_grow) wait_for(queue_, retired_.front().released.get());
  // The queue is in order. The chunk that it released last is the likeliest to be in a CPU device's cache still.
  const auto busy =
      std::ranges::partition_point(retired_, [](const Chunk& old) { return has_ended(old.released.get()); });
  if (busy == retired_.begin()) return {pin(chunk_bytes)};
  Chunk chunk = std::move(*std::prev(busy));
  retired_.erase(std::prev(busy));
  chunk.used = 0;
  chunk.released = nullptr;
  return chunk;
}

KILN_INLINE Staging::Pinned Staging::pin(size_t bytes) const {
  Pinned pinned;
  const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR;
  pinned.memory = create("clCreateBuffer", clCreateBuffer, queue_.context.get(), flags, bytes, nullptr);
  cl_int status = CL_SUCCESS;
  pinned.mapped =
      static_cast<std::byte*>(clEnqueueMapBuffer(side_queue_.get(), pinned.memory.get(), CL_TRUE,
                                                 CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr, &status));
  check(status, "clEnqueueMapBuffer");
  return pinned;
}

}  // namespace kiln::detail
