#pragma once

#include <array>
#include <bit>
#include <new>
#include <utility>

#include "recycler.hpp"
#include "sanitizer.hpp"
#include "thread_end.hpp"

namespace kiln::detail {

namespace recycling {

// A thread keeps nothing where it could not free it at its end.
inline constexpr size_t largest_block = address_sanitized || !thread_locals_reach_the_end ? 0 : size_t{1} << 21;
inline constexpr size_t most_kept = 4 * largest_block;

struct Block {
  Block* next;
};

/// It has no destructor, since globals may use it after those of the thread's variables have run.
struct Bins {
  std::array<Block*, 22> by_power{};
  size_t room = 0;  // in bytes; none before the thread first frees a block, and when it has ended

  void empty(size_t new_room) {
    for (Block*& first : by_power) {
      while (first != nullptr) ::operator delete(std::exchange(first, first->next));
    }
    room = new_room;
  }
};

inline constinit thread_local Bins bins;

/// Full bins are emptied, since they may be full of sizes that are no longer asked for.
inline bool make_room() {
  thread_local bool ended = false;
  struct Closer {
    ~Closer() { ended = true, bins.empty(0); }
  };
  if (ended) return false;
  thread_local const Closer closer;
  bins.empty(most_kept);
  return true;
}

inline bool is_kept(size_t bytes) { return bytes > 0 && bytes <= largest_block; }
inline int power_for(size_t bytes) { return std::bit_width((bytes - 1) | 31); }

}  // namespace recycling

KILN_INLINE void* allocate_recycled(size_t bytes) {
  using namespace recycling;
  if (!is_kept(bytes)) return ::operator new(bytes);
  const int power = power_for(bytes);
  Block*& first = bins.by_power[power];
  if (first == nullptr) return ::operator new(size_t{1} << power);
  bins.room += size_t{1} << power;
  return std::exchange(first, first->next);
}

KILN_INLINE void free_recycled(void* memory, size_t bytes) noexcept {
  using namespace recycling;
  const int power = power_for(bytes);
  if (!is_kept(bytes) || (bins.room < size_t{1} << power && !make_room())) return ::operator delete(memory);
  bins.room -= size_t{1} << power;
  bins.by_power[power] = new (memory) Block{bins.by_power[power]};
}

}  // namespace kiln::detail
