#pragma once

#include <new>

#include "node.hpp"

namespace kiln::detail {

namespace recycling {

#ifdef __SANITIZE_ADDRESS__
inline constexpr size_t max_spares = 0;
#else
inline constexpr size_t max_spares = 1 << 15;
#endif

struct Spare {
  Spare* next;
};

/// Has no destructor, so arrays that outlive the thread's others can still be freed.
struct Spares {
  Spare* first = nullptr;
  size_t room = 0;
  bool opened = false;
};

inline Spares& spares() {
  thread_local Spares own;
  return own;
}

/// Lets the thread keep spares until it ends.
struct Permit {
  Permit() { spares() = {nullptr, max_spares, true}; }
  ~Permit() {
    Spares& own = spares();
    own.room = 0;
    while (own.first != nullptr) ::operator delete(std::exchange(own.first, own.first->next));
  }
};

}  // namespace recycling

KILN_INLINE void* Node::operator new(size_t bytes) {
  recycling::Spares& spares = recycling::spares();
  if (spares.first != nullptr) {
    ++spares.room;
    return std::exchange(spares.first, spares.first->next);
  }
  if (!spares.opened) {
    thread_local const recycling::Permit permit;
  }
  return ::operator new(bytes);
}

KILN_INLINE void Node::operator delete(void* memory) noexcept {
  recycling::Spares& spares = recycling::spares();
  if (spares.room == 0) return ::operator delete(memory);
  --spares.room;
  spares.first = ::new (memory) recycling::Spare{spares.first};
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
