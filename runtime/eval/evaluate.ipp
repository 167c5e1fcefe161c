#pragma once

#include <algorithm>
#include <exception>
#include <set>

#include "../../compiler/graph/error.hpp"
#include "../fork.hpp"
#include "../settings.hpp"
#include "../shutdown.hpp"
#include "evaluate.hpp"
#include "run.hpp"

namespace kiln::detail {

namespace evaluation {

inline constexpr uint32_t default_pending_limit = 1 << 15;  // 15 MB of nodes, which a processor's cache still holds
inline constexpr int64_t max_held_bytes = int64_t{512} << 20;

struct State {
  std::mutex mutex;
  Walk walk;
  PlanCache plans;
  Run run;
  std::vector<NodeRef> evaluated;  // and still with their inputs, for a trace

  uint64_t last_trace = 0;
  std::set<uint64_t> traces;
  std::atomic<uint64_t> oldest_trace{UINT64_MAX};
  std::atomic<uint32_t> pending_limit{default_pending_limit};
};

/// Never destroyed, since global arrays may outlive it.
inline State& state() {
  static auto* const only = new State;
  return *only;
}

/// Drops the inputs of the evaluated nodes from `first` on, unless a trace needs them.
inline void release_inputs(State& shared, size_t first) {
  const auto released = [&](const NodeRef& node) {
    if (node->trace >= shared.oldest_trace && node->references > 1) return false;
    node->drop_inputs();
    return true;
  };
  std::vector<NodeRef>& nodes = shared.evaluated;
  nodes.erase(std::remove_if(nodes.begin() + static_cast<ptrdiff_t>(first), nodes.end(), released), nodes.end());
}

/// Moves the pending roots of one device to the front, and gives them.
inline std::span<Node* const> next_batch(std::vector<Node*>& roots) {
  std::erase_if(roots, [](const Node* node) { return node->operation.size == 0 || node->evaluated(); });
  if (roots.empty()) return {};
  const auto here = [context = roots[0]->context](const Node* node) { return node->context == context; };
  if (std::ranges::all_of(roots, here)) return roots;
  return {roots.begin(), std::stable_partition(roots.begin(), roots.end(), here)};
}

inline void refuse_placeholders(const std::vector<Node*>& roots) {
  if (std::ranges::none_of(roots, [](const Node* node) { return node->body != 0; })) return;
  throw Error(
      "scan: an array that depends on the body's placeholders has no value, so it cannot be read or evaluated. "
      "Return it among the outputs, and read what scan() gives.");
}

inline void run(State& shared, Context& context, const std::shared_ptr<const Program>& program) {
  const auto clear = [](Run* run) { run->clear(); };
  const std::unique_ptr<Run, decltype(clear)> started(&shared.run);
  started->prepare(context, *program, shared.walk);
  std::exception_ptr failure;
  std::shared_ptr<UnfinishedRun> unfinished;
  try {
    started->resume();
  } catch (...) {
    if (started->next_step == 0) throw;
    failure = std::current_exception();
    unfinished = std::make_shared<UnfinishedRun>(UnfinishedRun{*started, program, shared.walk.inputs()});
  }
  const size_t first = shared.evaluated.size();
  shared.walk.commit(program->plan.outputs, started->made, unfinished, shared.evaluated);
  release_inputs(shared, first);
  if (failure) std::rethrow_exception(failure);
}

/// Whether the buffers that only the node's pending ancestors keep alive are worth an evaluation.
inline bool holds_much(Node& node) {
  const int64_t limit = std::min(max_held_bytes, memory_limit().value_or(INT64_MAX) / 4), in_use = bytes_in_use();
  if (in_use - node.checked_bytes <= limit / 2) return false;
  node.checked_bytes = in_use;
  State& shared = state();
  const std::lock_guard lock(shared.mutex);
  shared.walk.start(std::array{&node}, *node.context);
  return shared.walk.bytes_held() > limit;
}

}  // namespace evaluation

KILN_INLINE std::mutex& graph_mutex() { return evaluation::state().mutex; }

KILN_INLINE void evaluate(std::vector<Node*> roots) {
  refuse_if_forked();
  evaluation::refuse_placeholders(roots);
  evaluation::State& shared = evaluation::state();
  const bool fusion = fusion_enabled();
  std::unique_lock lock(shared.mutex);
  for (auto batch = evaluation::next_batch(roots); !batch.empty(); batch = evaluation::next_batch(roots)) {
    Context& context = *batch[0]->context;
    shared.walk.start(batch, context);
    shared.walk.decide(shared.oldest_trace);
    const Digest digest = shared.walk.digest(fusion);
    if (const auto* program = shared.plans.find(digest)) {
      evaluation::run(shared, context, *program);
      continue;
    }
    if (exiting()) throw Error("eval: the program is exiting, and cannot compile. Evaluate before main returns.");
    // Other threads may evaluate some of these nodes meanwhile, so the walk is made again.
    const Graph graph = shared.walk.graph();
    lock.unlock();
    auto program = build_program(graph, context, fusion);
    lock.lock();
    shared.plans.insert(digest, std::move(program));
  }
}

KILN_INLINE Plan plan_of(std::vector<Node*> roots) {
  refuse_if_forked();
  evaluation::refuse_placeholders(roots);
  evaluation::State& shared = evaluation::state();
  std::unique_lock lock(shared.mutex);
  const auto batch = evaluation::next_batch(roots);
  if (batch.empty()) return {};
  shared.walk.start(batch, *batch[0]->context);
  shared.walk.decide(shared.oldest_trace);
  const Graph graph = shared.walk.graph();
  lock.unlock();
  return make_plan(graph, batch[0]->context->target(), fusion_enabled());
}

KILN_INLINE Resident resident(Node& node) {
  evaluate({&node});
  const std::lock_guard lock(graph_mutex());
  finish_run(node);
  return {node.buffer, node.window ? *node.window : Layout::identity(node.operation.size)};
}

// The sum over inputs counts a shared ancestor many times. So the estimate is also held to that of the heaviest input,
// plus all the nodes made since that one.
KILN_INLINE void admit(Node& node) {
  refuse_if_forked();
  thread_local uint64_t made = 0;
  node.serial = ++made;
  uint64_t sum = 1;
  uint32_t most = 0;
  const Node* heaviest = nullptr;
  for (const NodeRef& input : node.operands()) {
    const uint32_t pending = input->pending.load(std::memory_order_relaxed);
    sum += pending;
    if (pending <= most) continue;
    most = pending;
    heaviest = input.get();
  }
  if (heaviest != nullptr && heaviest->serial < made) sum = std::min(sum, most + made - heaviest->serial);
  node.pending.store(static_cast<uint32_t>(std::min<uint64_t>(sum, UINT32_MAX)), std::memory_order_relaxed);
  node.checked_bytes = heaviest != nullptr ? heaviest->checked_bytes : bytes_in_use();

  // A view is never worth storing, and a routine or a scan is evaluated through its results.
  if (heaviest == nullptr || node.body != 0 || node.kind() == Kind::view || node.operation.has_results()) return;
  const bool grew = bytes_in_use() - node.checked_bytes > 1 << 20;
  if (sum > evaluation::state().pending_limit.load(std::memory_order_relaxed) ||
      (grew && evaluation::holds_much(node))) {
    evaluate({&node});
  }
}

KILN_INLINE void set_pending_limit(uint32_t nodes) { evaluation::state().pending_limit = nodes; }

KILN_INLINE Trace::Trace() {
  refuse_if_forked();
  evaluation::State& shared = evaluation::state();
  const std::lock_guard lock(shared.mutex);
  shared.traces.insert(id_ = ++shared.last_trace);
  shared.oldest_trace = *shared.traces.begin();
}

KILN_INLINE Trace::~Trace() {
  evaluation::State& shared = evaluation::state();
  const std::lock_guard lock(shared.mutex);
  shared.traces.erase(id_);
  if (shared.oldest_trace != id_) return;
  shared.oldest_trace = shared.traces.empty() ? UINT64_MAX : *shared.traces.begin();
  evaluation::release_inputs(shared, 0);
}

KILN_INLINE bool is_traced(const Node& node) { return node.trace >= evaluation::state().oldest_trace; }

}  // namespace kiln::detail
