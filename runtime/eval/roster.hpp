// The memory of a thread's nodes, which is also the list of them. Edges only lead to inputs, so nothing else can find a
// pending value that the program has put aside.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <memory>
#include <mutex>
#include <new>
#include <thread>
#include <utility>
#include <vector>

#include "../host/sanitizer.hpp"
#include "expansions.hpp"
#include "known_recipes.hpp"
#include "node.hpp"

namespace kiln::detail {

/// Its thread makes nodes without a lock. Any thread frees them under the lock, and those that another has freed wait
/// for the owner. It is never destroyed: it outlives its thread with the nodes that are left, and passes to a new one.
class Roster {
 public:
  /// On this thread's roster.
  static Node& make_node(const Sketch& sketch, const Shape& shape, Context& context) {
    return own_ != nullptr ? own_->make(sketch, shape, context) : make_first_node(sketch, shape, context);
  }

  /// Null before the thread's first node, and again when the thread ends.
  static Roster* own() { return own_; }

  /// These are for its own thread, and its own recipes.
  Expansions& expansions() { return expansions_; }
  Recipes& recipes() { return recipes_; }
  KnownParts& parts() { return parts_; }
  KnownMaps& maps() { return maps_; }
  Node& make(Recipe& recipe) {
    if (--left_in_period_ < 0 || with_room_ == nullptr) restock();
    ++recipe.users;
    return house(recipe);
  }

  static Roster& of(Node& node) { return *Slab::of(node).roster; }

  /// Shows a complete node to every later Census.
  static void list(Node& node) { Slab::of(node).listed[node.cell].store(true, std::memory_order_release); }

  /// Under the lock, a node that holds nothing any more. Under AddressSanitizer every node waits for the end of the
  /// period, or the very next one would take its cell.
  void take_back(Node& node) {
    Slab::of(node).listed[node.cell].store(false, std::memory_order_relaxed);
    if (!address_sanitized && (own_ == this || !has_owner_)) return recycle(node);
    node.next = std::exchange(returned_, &node);
    mark_in_use(&node, false);
    mark_in_use(&node.recipe, true);  // the leak checker follows no pointer in poisoned memory
  }

  // Hardly ever contended, and half the cost of a mutex.
  void lock() {
    while (busy_.test_and_set(std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { busy_.clear(std::memory_order_release); }

  /// The listed nodes of all threads. No node is freed while this lasts, though some may have no reference left.
  class Census {
   public:
    KILN_INLINE Census();
    const std::vector<Node*>& nodes() const { return nodes_; }

   private:
    std::unique_lock<std::mutex> no_new_rosters_;
    std::vector<std::unique_lock<Roster>> locks_;
    std::vector<Node*> nodes_;
  };

 private:
  /// Its cells are taken in the order of their addresses, however they were freed. Else each large graph would lie more
  /// scattered than the last, until every walk over it waited on memory.
  struct Slab {
    static constexpr size_t cells = 64;

    explicit Slab(Roster& owner) : roster(&owner) {}
    static Slab& of(Node& node) { return *reinterpret_cast<Slab*>(&node - node.cell); }
    Node* at(size_t cell) { return reinterpret_cast<Node*>(memory.data()) + cell; }

    alignas(Node) std::array<std::byte, cells * sizeof(Node)> memory;
    std::array<std::atomic<bool>, cells> listed{};
    Roster* roster;
    Slab* next_with_room = nullptr;
    uint64_t free = ~uint64_t{0};  // a bit for each cell
    bool needed = true;            // in this period
  };
  struct Registry;
  struct Tenancy;

  KILN_INLINE static Node& make_first_node(const Sketch& sketch, const Shape& shape, Context& context);
  KILN_INLINE void restock();

  Node& make(const Sketch& sketch, const Shape& shape, Context& context) {
    if (--left_in_period_ < 0 || with_room_ == nullptr) restock();
    return house(recipes_.share(sketch, shape, context));
  }

  Node& house(Recipe& recipe) {
    Slab& slab = *with_room_;
    const auto cell = static_cast<uint8_t>(std::countr_zero(slab.free));
    slab.free &= slab.free - 1;
    slab.needed = true;
    if (slab.free == 0) with_room_ = slab.next_with_room;
    mark_in_use(slab.at(cell), true);
    return *new (slab.at(cell)) Node(recipe, cell);
  }

  // Under the lock.
  void recycle(Node& node) {
    Slab& slab = Slab::of(node);
    if (slab.free == 0) slab.next_with_room = std::exchange(with_room_, &slab);
    slab.free |= uint64_t{1} << node.cell;
    Recipes::release(node.recipe);
    mark_in_use(&node, false);  // its members are empty, and need no destructor
  }
  KILN_INLINE void recycle_returned();
  KILN_INLINE void end_period();

  static inline constinit thread_local Roster* own_ = nullptr;

  // Under the lock.
  std::atomic_flag busy_;
  bool has_owner_ = false;
  Node* returned_ = nullptr;  // by other threads
  std::vector<std::unique_ptr<Slab>> slabs_;

  // The owner's, or under the lock while there is none.
  Slab* with_room_ = nullptr;
  int64_t left_in_period_ = 0;  // nodes to make
  Recipes recipes_;
  Expansions expansions_;
  KnownParts parts_;
  KnownMaps maps_;
};

}  // namespace kiln::detail
