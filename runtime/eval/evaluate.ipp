#pragma once

#include <algorithm>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../host/fork.hpp"
#include "../settings/settings.hpp"
#include "cutting.hpp"
#include "evaluate.hpp"
#include "evaluation.hpp"
#include "expansions.hpp"
#include "planning.hpp"
#include "relief.hpp"

namespace kiln::detail {

namespace evaluating {

inline void refuse_placeholders(const Scratch<Node*>& roots) {
  if (std::ranges::none_of(roots, [](const Node* node) { return node->body != 0; })) return;
  throw Error(
      "scan, while_loop or vmap: an array that depends on the body's placeholders has no value, so it cannot be read "
      "or evaluated. Return it among the outputs, and read what the call gives.");
}

/// The nodes that a walk from `root` would come to, counted up to one more than `most`.
inline uint32_t count_behind(Node& root, uint32_t most) {
  const uint64_t visit = next_visit();
  uint32_t count = 0;
  for (Scratch<const Node*> found{&root}; !found.empty() && count <= most; ++count) {
    const Node& node = *found.back();
    found.pop_back();
    if (node.evaluated()) continue;
    for (const NodeRef& operand : node.operands()) {
      if (std::exchange(operand->visit, visit) != visit) found.push_back(operand.get());
    }
  }
  return count;
}

/// Whether enough is pending behind the node to be worth a plan. Its estimate may count nodes that were evaluated
/// since.
inline bool confirm_estimate(Node& node, uint32_t limit) {
  GraphLock lock(graph_mutex());
  Lane::await(lock, *node.context());
  if (node.evaluated()) return false;
  const uint32_t count = count_behind(node, limit / 32);
  if (count > limit / 32) return true;
  node.pending.store(count, std::memory_order_relaxed);
  return false;
}

/// Whether to cut the graph at this node. If so, it tries to evaluate the carries beside it, and with them the node.
inline bool cut_at(Node& node, uint32_t limit) {
  thread_local Cutting cutting;
  if (!cutting.has_begun() && !confirm_estimate(node, limit)) return false;
  GraphLock lock(graph_mutex());
  if (!cutting.is_due(node, limit)) return false;
  lock.unlock();
  if (!confirm_estimate(node, limit)) return false;
  lock.lock();
  Lane::await(lock, *node.context());
  const std::vector<NodeRef> carries = Cutting::carries_beside(node, limit);
  Scratch<Node*> roots;
  for (const NodeRef& carry : carries) roots.push_back(carry.get());
  if (roots.size() > 1) succeeds(lock, std::move(roots), false);
  return true;
}

}  // namespace evaluating

KILN_INLINE std::mutex& graph_mutex() {
  Recall::spoil();  // whoever takes it looks at more than a call's key holds
  return Evaluator::only().mutex;
}

KILN_INLINE void evaluate(Scratch<Node*> roots, const Replacement* replacement) {
  refuse_if_forked();
  evaluating::refuse_placeholders(roots);
  Evaluator& shared = Evaluator::only();
  GraphLock lock(shared.mutex);
  const uint64_t looks = shared.looks;
  Evaluation evaluation(lock, std::move(roots), replacement);
  for (bool sparing = false;; sparing = !relieve_now(lock, &evaluation.last_walk())) {
    try {
      evaluation.attempt(sparing);
      break;
    } catch (const OutOfMemory&) {
      if (evaluation.cut_short()) throw;
      if (!sparing) continue;
      evaluation.give_up();
      throw;
    }
  }
  // Another thread's look has passed over this device if its lane was busy.
  if (shared.hoards.worth_a_look()) ++shared.looks;
  if (shared.looks != looks) relieve_in_passing(lock);
}

KILN_INLINE BufferRef make_room(Context& context, int64_t bytes) {
  refuse_if_forked();
  if (Evaluator::only().hoards.worth_a_look()) {
    GraphLock lock(graph_mutex());
    ++Evaluator::only().looks;
    relieve_in_passing(lock);
  }
  for (;;) {
    try {
      return context.allocate(bytes);
    } catch (const OutOfMemory&) {
      GraphLock lock(graph_mutex());
      Lane::await(lock, context);
      if (!relieve_now(lock, nullptr)) throw;
    }
  }
}

KILN_INLINE uint64_t refusals() { return Evaluator::only().refusals; }

KILN_INLINE bool awaits_refused(Node& node) {
  GraphLock lock(graph_mutex());
  Walk& walk = Lane::await(lock, *node.context()).walk;
  if (node.evaluated() || node.size() == 0) return false;
  walk.start(std::array{&node}, *node.context());
  return std::ranges::any_of(walk.entries(), [](const Walk::Entry& entry) {
    return entry.node->refused && entry.window < 0 && entry.node->inputs().size() > 0;
  });
}

KILN_INLINE Plan plan_of(Scratch<Node*> roots) {
  refuse_if_forked();
  evaluating::refuse_placeholders(roots);
  GraphLock lock(graph_mutex());
  Evaluation evaluation(lock, std::move(roots));
  const Context* context = evaluation.walk(false);
  if (context == nullptr) return {};
  const Graph graph = evaluation.last_walk().graph();
  lock.unlock();
  return watched_plan(graph, context->target(), {.fusion = fusion_enabled()});
}

KILN_INLINE Resident resident(Node& node) {
  evaluate({&node});
  GraphLock lock(graph_mutex());
  while (node.unfinished() != nullptr) {
    Lane& lane = Lane::await(lock, *node.context());
    if (awaits_run(node)) lane.finish(lock, node);
  }
  return {node.buffer, node.window() != nullptr ? *node.window() : Layout::identity(node.size())};
}

// A view is never worth storing, and a routine or a scan is evaluated through its results.
KILN_INLINE void evaluate_if_worthwhile(Node& node) {
  if (node.kind() == Kind::view || node.operation().has_results()) return;
  if (evaluating::cut_at(node, pending_limit)) evaluate({&node});
}

KILN_INLINE Trace::Trace() {
  refuse_if_forked();
  Evaluator& shared = Evaluator::only();
  const std::lock_guard lock(shared.mutex);
  id_ = ++shared.last_trace;
  slot_ = std::ranges::min_element(shared.traces_by_slot) - shared.traces_by_slot.begin();
  if (shared.traces_by_slot[slot_]++ == 0) Traces::holders[slot_] = id_;
}

KILN_INLINE Trace::~Trace() {
  Evaluator& shared = Evaluator::only();
  const std::lock_guard lock(shared.mutex);
  if (--shared.traces_by_slot[slot_] > 0) return;
  Traces::holders[slot_] = 0;
  shared.release_inputs(0);
}

}  // namespace kiln::detail
