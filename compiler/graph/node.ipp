#pragma once

#include "node.hpp"

namespace kiln::detail {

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
