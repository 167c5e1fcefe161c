#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "../host/fork.hpp"
#include "../host/thread_end.hpp"
#include "roster.hpp"

namespace kiln::detail {

namespace housing {

// Slabs are given back when they have not been needed for so many nodes, or for twice as many as there is room for.
inline constexpr int64_t least_period = 1 << 16;

// Fixed: a period then needs a cell for each of its nodes, so one that grew with the slabs would grow without end.
inline constexpr int64_t sanitized_period = 1 << 12;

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
  static void begin() {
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

  static void end(Roster& roster) {
    own_ = nullptr;
    ended = true;
    if (forked) return;
    roster.expansions_.forget();
    roster.parts_.forget();
    roster.maps_.forget();
    const std::lock_guard guard(roster);
    roster.recipes_.forget();
    for (const auto& slab : roster.slabs_) slab->needed = false;
    roster.end_period();
    roster.has_owner_ = false;
  }

  static inline constinit thread_local bool ended = false;
};

// The destructor of a global, or of a thread's variable, may make nodes after the thread's tenancy has ended.
KILN_INLINE Node& Roster::make_first_node(const Sketch& sketch, const Shape& shape, Context& context) {
  Tenancy::begin();
  const auto end = [](Roster* roster) { Tenancy::end(*roster); };
  const std::unique_ptr<Roster, decltype(end)> brief(Tenancy::ended ? own_ : nullptr, end);
  if (!brief) call_at_thread_end<Tenancy::end>(*own_);
  return own_->make(sketch, shape, context);
}

KILN_INLINE void Roster::restock() {
  refuse_if_forked();
  const std::lock_guard guard(*this);
  if (left_in_period_ < 0) {
    end_period();
  } else if (!address_sanitized) {
    recycle_returned();
  }
  if (with_room_ == nullptr) with_room_ = slabs_.emplace_back(std::make_unique<Slab>(*this)).get();
}

KILN_INLINE void Roster::recycle_returned() {
  while (returned_ != nullptr) {
    mark_in_use(returned_, true);
    recycle(*std::exchange(returned_, returned_->next));
  }
}

KILN_INLINE void Roster::end_period() {
  recycle_returned();
  std::erase_if(slabs_, [](const auto& slab) { return !slab->needed && ~slab->free == 0; });
  with_room_ = nullptr;
  for (auto slab = slabs_.rbegin(); slab != slabs_.rend(); ++slab) {
    (*slab)->needed = false;
    if ((*slab)->free != 0) (*slab)->next_with_room = std::exchange(with_room_, slab->get());
  }
  left_in_period_ = address_sanitized ? housing::sanitized_period
                                      : std::max<int64_t>(housing::least_period, 2 * Slab::cells * slabs_.size());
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
