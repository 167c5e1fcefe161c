#pragma once

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "../host/fork.hpp"
#include "roster.hpp"

namespace kiln::detail {

namespace housing {

// Slabs are given back when they have not been needed for so many nodes, or for twice as many as there is room for.
inline constexpr int64_t least_period = 1 << 16;

/// Tells AddressSanitizer, to which a slab is one allocation.
inline void mark([[maybe_unused]] Node* cell, [[maybe_unused]] bool in_use) {
#ifdef __SANITIZE_ADDRESS__
  (in_use ? __asan_unpoison_memory_region : __asan_poison_memory_region)(cell, sizeof(Node));
#endif
}

}  // namespace housing

struct Roster::Registry {
  /// Never destroyed, since global arrays may outlive it.
  static Registry& only() {
    static auto* const registry = new Registry;
    return *registry;
  }

  std::mutex mutex;
  std::vector<std::unique_ptr<Roster>> all;
};

/// A thread's hold on a roster.
struct Roster::Tenancy {
  Tenancy() {
    refuse_if_forked();
    Registry& registry = Registry::only();
    const std::lock_guard lock(registry.mutex);
    for (size_t k = 0; own_ == nullptr; ++k) {
      if (k == registry.all.size()) registry.all.push_back(std::make_unique<Roster>());
      Roster& roster = *registry.all[k];
      const std::lock_guard guard(roster);
      if (!std::exchange(roster.has_owner_, true)) own_ = &roster;
    }
  }
  Tenancy(const Tenancy&) = delete;
  Tenancy& operator=(const Tenancy&) = delete;

  ~Tenancy() {
    Roster& roster = *std::exchange(own_, nullptr);
    ended = true;
    if (forked) return;
    const std::lock_guard guard(roster);
    roster.recipes_.forget();
    for (const auto& slab : roster.slabs_) slab->needed = false;
    roster.end_period();
    roster.has_owner_ = false;
  }

  static inline constinit thread_local bool ended = false;
};

KILN_INLINE Node& Roster::make_node(Operation&& operation, const Shape& shape, Context& context) {
  if (own_ == nullptr) return make_first_node(std::move(operation), shape, context);
  return own_->make(std::move(operation), shape, context);
}

// The destructor of a global, or of a thread's variable, may make nodes after the thread's tenancy has ended.
KILN_INLINE Node& Roster::make_first_node(Operation&& operation, const Shape& shape, Context& context) {
  std::optional<Tenancy> brief;
  if (Tenancy::ended) {
    brief.emplace();
  } else {
    thread_local const Tenancy lasting;
  }
  return own_->make(std::move(operation), shape, context);
}

KILN_INLINE Node& Roster::make(Operation&& operation, const Shape& shape, Context& context) {
  if (--left_in_period_ < 0 || with_room_ == nullptr) restock();
  Recipe& recipe = recipes_.share(std::move(operation), shape, context);
  Slab& slab = *with_room_;
  const auto cell = static_cast<uint8_t>(std::countr_zero(slab.free));
  slab.free &= slab.free - 1;
  slab.needed = true;
  if (slab.free == 0) with_room_ = slab.next_with_room;
  housing::mark(slab.at(cell), true);
  return *new (slab.at(cell)) Node(recipe, cell);
}

KILN_INLINE void Roster::restock() {
  refuse_if_forked();
  const std::lock_guard guard(*this);
  left_in_period_ < 0 ? end_period() : recycle_returned();
  if (with_room_ == nullptr) with_room_ = slabs_.emplace_back(std::make_unique<Slab>(*this)).get();
}

KILN_INLINE void Roster::take_back(Node& node) {
  Slab::of(node).listed[node.cell].store(false, std::memory_order_relaxed);
  if (own_ == this || !has_owner_) return recycle(node);
  node.next = std::exchange(returned_, &node);
}

KILN_INLINE void Roster::recycle(Node& node) {
  Slab& slab = Slab::of(node);
  if (slab.free == 0) slab.next_with_room = std::exchange(with_room_, &slab);
  slab.free |= uint64_t{1} << node.cell;
  Recipes::release(node.recipe);
  housing::mark(&node, false);  // its members are empty, and need no destructor
}

KILN_INLINE void Roster::recycle_returned() {
  while (returned_ != nullptr) recycle(*std::exchange(returned_, returned_->next));
}

KILN_INLINE void Roster::end_period() {
  recycle_returned();
  std::erase_if(slabs_, [](const auto& slab) { return !slab->needed && ~slab->free == 0; });
  with_room_ = nullptr;
  for (auto slab = slabs_.rbegin(); slab != slabs_.rend(); ++slab) {
    (*slab)->needed = false;
    if ((*slab)->free != 0) (*slab)->next_with_room = std::exchange(with_room_, slab->get());
  }
  left_in_period_ = std::max<int64_t>(housing::least_period, 2 * Slab::cells * slabs_.size());
}

KILN_INLINE Roster::Census::Census() : no_new_rosters_(Registry::only().mutex) {
  for (const auto& roster : Registry::only().all) {
    locks_.emplace_back(*roster);
    for (const auto& slab : roster->slabs_) {
      for (size_t cell = 0; cell < Slab::cells; ++cell) {
        if (slab->listed[cell].load(std::memory_order_acquire)) nodes_.push_back(std::launder(slab->at(cell)));
      }
    }
  }
}

}  // namespace kiln::detail
