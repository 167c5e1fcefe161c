// Lists of the nodes that have inputs. Edges only lead to inputs, so nothing else can find a pending value that the
// program has put aside. Threads are spread over the lists, and seldom meet at a lock.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <thread>

#include "../host/fork.hpp"
#include "node.hpp"

namespace kiln::detail {

struct alignas(64) Roster {
  Node* first = nullptr;
  std::atomic_flag busy;

  // Taken twice for each node, where a mutex would cost twice as much.
  void lock() {
    while (busy.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { busy.clear(std::memory_order_release); }

  void add(Node& node) {
    const std::lock_guard guard(*this);
    node.roster = this;
    node.next = std::exchange(first, &node);
    if (node.next != nullptr) node.next->previous = &node;
  }

  void remove(Node& node) {
    if (forked.load(std::memory_order_relaxed)) return;  // the lock may stay taken, and nothing reads the list again
    const std::lock_guard guard(*this);
    (node.previous != nullptr ? node.previous->next : first) = node.next;
    if (node.next != nullptr) node.next->previous = node.previous;
  }
};

inline constinit std::array<Roster, 16> rosters{};

inline Roster& own_roster() {
  static constinit std::atomic<size_t> threads = 0;
  static constinit thread_local Roster* own = nullptr;
  if (own == nullptr) own = &rosters[threads++ % rosters.size()];
  return *own;
}

}  // namespace kiln::detail
