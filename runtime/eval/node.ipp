#pragma once

#include <algorithm>
#include <functional>
#include <new>

#include "node.hpp"
#include "roster.hpp"

namespace kiln::detail {

namespace recycling {

/// The memory of freed nodes, for a thread's next ones.
class Spares {
 public:
  Spares() { open = this; }
  Spares(const Spares&) = delete;
  Spares& operator=(const Spares&) = delete;
  ~Spares() {
    open = nullptr;
    release(blocks_.size());
  }

  /// Null before the thread's first node, and again when the thread ends: its last arrays may be freed after that.
  static inline thread_local Spares* open = nullptr;

  void* take(size_t bytes) {
    if (++taken_ >= period_) end_period();
    if (blocks_.empty()) return ::operator new(bytes);
    if (blocks_.size() - sorted_ >= worth_sorting) sort();
    void* const block = blocks_.back();
    blocks_.pop_back();
    sorted_ = std::min(sorted_, blocks_.size());
    unused_ = std::min(unused_, blocks_.size());
    return block;
  }

  bool keep(void* block) noexcept {
    try {
      blocks_.push_back(block);
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

 private:
  static constexpr size_t worth_sorting = 4096, least_period = 1 << 16;

  // Nodes are freed in another order than they were made. Unsorted, each large graph would lie more scattered than the
  // last, until every walk over it waited on memory and took four times as long.
  void sort() {
    std::sort(blocks_.begin() + static_cast<ptrdiff_t>(sorted_), blocks_.end(), std::greater());
    sorted_ = blocks_.size();
  }

  /// Gives back what a whole period has not needed.
  void end_period() {
    release(unused_);
    unused_ = sorted_ = blocks_.size();
    period_ = std::max(least_period, 2 * blocks_.size());
    taken_ = 0;
  }

  void release(size_t count) {
    for (size_t k = 0; k < count; ++k) ::operator delete(blocks_[k]);
    blocks_.erase(blocks_.begin(), blocks_.begin() + static_cast<ptrdiff_t>(count));
  }

  std::vector<void*> blocks_;  // a stack
  size_t sorted_ = 0;          // those above were freed since the last sort
  size_t unused_ = 0;          // those below have not been taken in this period
  size_t taken_ = 0, period_ = least_period;
};

}  // namespace recycling

KILN_INLINE void* Node::operator new(size_t bytes) {
  if (recycling::Spares::open != nullptr) return recycling::Spares::open->take(bytes);
#ifndef __SANITIZE_ADDRESS__
  thread_local recycling::Spares own;
#endif
  return ::operator new(bytes);
}

KILN_INLINE void Node::operator delete(void* memory) noexcept {
  if (recycling::Spares::open == nullptr || !recycling::Spares::open->keep(memory)) ::operator delete(memory);
}

// Deleting a node releases its inputs, which come back here: they only join the list, and the outermost call frees it.
KILN_INLINE void destroy(Counted* node) noexcept {
  thread_local Node* waiting = nullptr;
  thread_local bool freeing = false;
  auto* dead = static_cast<Node*>(node);
  if (dead->roster != nullptr) dead->roster->remove(*dead);
  for (const NodeRef& input : dead->inputs) input->prefetch();
  dead->next = std::exchange(waiting, dead);
  if (std::exchange(freeing, true)) return;
  while (waiting != nullptr) delete std::exchange(waiting, waiting->next);
  freeing = false;
}

}  // namespace kiln::detail
