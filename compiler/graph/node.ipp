#pragma once

#include <algorithm>
#include <functional>
#include <new>

#include "node.hpp"

namespace kiln::detail {

namespace recycling {

#ifdef __SANITIZE_ADDRESS__
inline constexpr size_t max_spares = 0;
#else
inline constexpr size_t max_spares = 40'000;  // a few more than may be pending
#endif

// Nodes are freed in another order than they were made. Unless many that were freed together are sorted, each large
// graph lies more scattered than the last, until every walk over it waits on memory and takes four times as long.
inline constexpr size_t worth_sorting = 4096;

/// A stack of blocks. It has no destructor, so arrays that outlive the thread's others can still be freed.
struct Spares {
  void** blocks = nullptr;
  size_t count = 0, capacity = 0;
  size_t sorted = 0;  // those above were freed since the last sort
  bool opened = false;
};

inline Spares& spares() {
  thread_local Spares own;
  return own;
}

/// Lets the thread keep spares until it ends.
class Permit {
 public:
  Permit() { spares() = {.blocks = blocks_.get(), .capacity = max_spares, .opened = true}; }
  ~Permit() {
    for (void* block : std::span(blocks_.get(), spares().count)) ::operator delete(block);
    spares() = {.opened = true};
  }

 private:
  std::unique_ptr<void*[]> blocks_{new void*[max_spares]};
};

}  // namespace recycling

KILN_INLINE void* Node::operator new(size_t bytes) {
  recycling::Spares& spares = recycling::spares();
  if (spares.count == 0) {
    if (!std::exchange(spares.opened, true)) {
      thread_local const recycling::Permit permit;
    }
    return ::operator new(bytes);
  }
  if (spares.count - spares.sorted >= recycling::worth_sorting) {
    std::sort(spares.blocks + spares.sorted, spares.blocks + spares.count, std::greater());
    spares.sorted = spares.count;
  }
  spares.sorted = std::min(spares.sorted, --spares.count);
  return spares.blocks[spares.count];
}

KILN_INLINE void Node::operator delete(void* memory) noexcept {
  recycling::Spares& spares = recycling::spares();
  if (spares.count == spares.capacity) return ::operator delete(memory);
  spares.blocks[spares.count++] = memory;
}

// Deleting a node releases its inputs, which come back here: they only join the list, and the outermost call frees it.
KILN_INLINE void destroy(Counted* node) noexcept {
  thread_local Node* waiting = nullptr;
  thread_local bool freeing = false;
  auto* dead = static_cast<Node*>(node);
  dead->next_to_free = std::exchange(waiting, dead);
  if (std::exchange(freeing, true)) return;
  while (waiting != nullptr) delete std::exchange(waiting, waiting->next_to_free);
  freeing = false;
}

}  // namespace kiln::detail
