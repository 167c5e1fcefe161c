// Evaluating nodes. One lock guards the edges and buffers of all nodes. Planning, compiling and all that may wait for a
// device happen outside it: see lane.hpp.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <span>

#include "../../compiler/plan/plan.hpp"
#include "../device/context.hpp"
#include "../host/fork.hpp"
#include "node.hpp"
#include "roster.hpp"

namespace kiln::detail {

KILN_INLINE std::mutex& graph_mutex();

/// Old values that the roots replace, so that the run may overwrite them, and yet they survive its refusal.
struct Replacement {
  Scratch<Node*> old;

  /// Drops a reference to each. It is called under the lock, once the roots are sure to get their values.
  std::function<void()> commit;
};

/// Plans the nodes of each device together, and enqueues the kernels. Empty nodes need nothing. Before it throws
/// OutOfMemory it evaluates other values that hoard memory, and tries a plan that spares it.
KILN_INLINE void evaluate(Scratch<Node*> roots, const Replacement* replacement = nullptr);

/// Memory for a new array, if need be from values that hoard it.
KILN_INLINE BufferRef make_room(Context& context, int64_t bytes);

/// How often evaluate() has given up for want of memory, and whether a node needs anything that it gave up on.
KILN_INLINE uint64_t refusals();
KILN_INLINE bool awaits_refused(Node& node);

/// What evaluate() would run on the first root's device.
KILN_INLINE Plan plan_of(Scratch<Node*> roots);

struct Resident {
  BufferRef buffer;  // while this is held, nothing overwrites it
  Layout layout;
};

/// Evaluates a node that is not empty.
KILN_INLINE Resident resident(Node& node);

/// 4 MB of nodes, which a processor's cache still holds.
inline constinit std::atomic<uint32_t> pending_limit = 1 << 15;

/// Of a node whose estimate is past that limit.
KILN_INLINE void evaluate_if_worthwhile(Node& node);

/// Completes a node that no other thread has seen, and evaluates it if too much is pending behind it.
inline void admit(Node& node) {
  refuse_if_forked();
  if (node.arity == 0 || node.body != 0) return;
  Roster::list(node);
  constexpr auto relaxed = std::memory_order_relaxed;
  if (node.pending.load(relaxed) > pending_limit.load(relaxed)) evaluate_if_worthwhile(node);
}

/// While it lasts, the nodes that inherit from own() keep their inputs when they are evaluated.
class Trace {
 public:
  KILN_INLINE Trace();
  KILN_INLINE ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  Traces own() const { return {id_, uint64_t{1} << slot_}; }

 private:
  uint64_t id_;
  ptrdiff_t slot_;
};

}  // namespace kiln::detail
