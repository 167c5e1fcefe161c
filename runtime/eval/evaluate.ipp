#pragma once

#include <algorithm>
#include <exception>
#include <unordered_set>
#include <utility>

#include "../../compiler/fuse/order.hpp"
#include "../../compiler/graph/error.hpp"
#include "../fork.hpp"
#include "../settings.hpp"
#include "../shutdown.hpp"
#include "evaluate.hpp"
#include "hoards.hpp"
#include "roster.hpp"
#include "run.hpp"

namespace kiln::detail {

namespace evaluation {

inline constexpr uint32_t default_pending_limit = 1 << 15;  // 15 MB of nodes, which a processor's cache still holds

struct State {
  std::mutex mutex;
  Walk walk;
  PlanCache plans;
  Run run;
  Hoards hoards;
  std::vector<NodeRef> evaluated;  // and still with their inputs, for a trace

  uint64_t last_trace = 0;
  std::array<int, Traces::holders.size()> traces_by_slot{};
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
    if (node->traced() && node->references > 1) return false;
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

/// How hard an evaluation tries to save memory.
struct Thrift {
  bool sparing;        // as a plan's option
  int64_t most_spilt;  // the bytes that it may store for other pending values, before it evaluates those too
};
inline constexpr Thrift usual{false, 16 << 20}, sparing_together{true, 0}, sparing_alone{true, INT64_MAX};

/// One call of evaluate(), which holds the lock but for while it compiles.
class Evaluation {
 public:
  Evaluation(std::unique_lock<std::mutex>& lock, std::vector<Node*> roots, const Replacement* replacement = nullptr)
      : lock_(lock), roots_(std::move(roots)), replacement_(replacement) {}

  /// May be called again if it throws.
  void attempt(Thrift thrift) {
    const PlanOptions options{fusion_enabled(), thrift.sparing};
    drop_dependants();
    while (Context* context = walk(options)) {
      const Digest digest = shared_.walk.digest(options);
      const auto* program = shared_.plans.find(digest);
      if (shared_.walk.spilt_bytes() > thrift.most_spilt && (program == nullptr || options.sparing)) {
        thrift.most_spilt = INT64_MAX;
        add_dependants(options);
      } else if (program == nullptr) {
        shared_.plans.insert(digest, compile(*context, options));  // other threads may change the graph meanwhile
      } else {
        run(*context, *program);
      }
    }
    replace();
  }

  /// Whether the last attempt failed before it had changed anything.
  bool refused() const { return !cut_short_; }

 private:
  /// Goes over what is pending on one device, and gives that. Null if nothing is left.
  Context* walk(PlanOptions options) {
    const auto batch = next_batch(roots_);
    if (batch.empty()) return nullptr;
    replaces_ = replacement_ != nullptr && batch.size() == roots_.size();
    shared_.walk.start(batch, *batch[0]->context);
    shared_.walk.decide(options.sparing, replaces_ ? replacement_->old : std::span<Node* const>());
    return batch[0]->context;
  }

  /// A total over a loop's steps needs each step only for a moment, and joins. A gradient needs all at once, and does
  /// not.
  void add_dependants(PlanOptions options) {
    const int64_t spilt = shared_.walk.spilt_bytes();
    bool saves = false;
    for (std::vector<NodeRef> found; !(found = Hoards::find_dependants(shared_.walk)).empty();) {
      for (NodeRef& node : found) roots_.push_back(dependants_.emplace_back(std::move(node)).get());
      walk(options);
      saves = options.sparing || eager_peak(shared_.walk.graph()) < spilt / 2;
    }
    if (!saves) drop_dependants();
  }

  void drop_dependants() {
    if (dependants_.empty()) return;
    std::unordered_set<const Node*> dropped;
    for (const NodeRef& node : dependants_) dropped.insert(node.get());
    std::erase_if(roots_, [&](const Node* node) { return dropped.contains(node); });
    dependants_.clear();
  }

  std::shared_ptr<const Program> compile(Context& context, PlanOptions options) {
    if (exiting()) throw Error("eval: the program is exiting, and cannot compile. Evaluate before main returns.");
    const Graph graph = shared_.walk.graph();
    const auto relock = [](std::unique_lock<std::mutex>* lock) { lock->lock(); };
    const std::unique_ptr<std::unique_lock<std::mutex>, decltype(relock)> unlocked(&lock_);
    lock_.unlock();
    Plan plan = timed_plan(graph, context, options);
    if (options.sparing) rehearse(plan, context);  // its many kernels would make a refusal slow
    return build_program(std::move(plan), context);
  }

  void run(Context& context, const std::shared_ptr<const Program>& program) {
    const auto clear = [](Run* run) { run->clear(); };
    const std::unique_ptr<Run, decltype(clear)> started(&shared_.run);
    started->prepare(context, *program, shared_.walk);
    std::exception_ptr failure;
    std::shared_ptr<UnfinishedRun> unfinished;
    try {
      started->resume();
    } catch (...) {
      if (started->next_step == 0) throw;
      failure = std::current_exception();
      unfinished = std::make_shared<UnfinishedRun>(UnfinishedRun{*started, program, shared_.walk.inputs()});
      cut_short_ = true;
    }
    const size_t first = shared_.evaluated.size();
    shared_.walk.commit(program->plan.outputs, started->made, unfinished, shared_.evaluated);
    release_inputs(shared_, first);
    if (replaces_) replace();
    if (failure) std::rethrow_exception(failure);
  }

  void replace() {
    if (replacement_ != nullptr) std::exchange(replacement_, nullptr)->commit();
  }

  State& shared_ = state();
  std::unique_lock<std::mutex>& lock_;
  std::vector<Node*> roots_;
  const Replacement* replacement_;
  std::vector<NodeRef> dependants_;  // among the roots, for one attempt
  bool replaces_ = false;            // the last walk is the last batch
  bool cut_short_ = false;
};

/// Evaluates values that nobody asked for, together or else in turn, and says whether any gave way. An error is left
/// for whoever reads its value.
inline bool relieve(std::unique_lock<std::mutex>& lock, std::vector<NodeRef> hoarders) {
  std::vector<Node*> roots;
  roots.reserve(hoarders.size());
  for (const NodeRef& node : hoarders) roots.push_back(node.get());
  const auto attempt = [&](std::vector<Node*> some, Thrift thrift) {
    try {
      Evaluation(lock, std::move(some)).attempt(thrift);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  if (roots.size() > 1 && attempt(roots, usual)) return true;
  bool relieved = false;
  for (NodeRef& node : hoarders) {
    relieved |= attempt({node.get()}, usual) || attempt({node.get()}, sparing_together);
    node = {};
  }
  return relieved;
}

inline void look_for_hoards(std::unique_lock<std::mutex>& lock) {
  if (std::vector<NodeRef> hoarders = state().hoards.find_lasting(); !hoarders.empty())
    relieve(lock, std::move(hoarders));
}

/// Whether enough is pending behind the node to be worth a plan. Its estimate may count nodes that were evaluated
/// since.
inline bool confirm_estimate(Node& node, uint32_t limit) {
  State& shared = state();
  const std::lock_guard lock(shared.mutex);
  if (node.evaluated()) return false;
  shared.walk.start(std::array{&node}, *node.context);
  if (shared.walk.size() > limit / 32) return true;
  node.pending.store(static_cast<uint32_t>(shared.walk.size()), std::memory_order_relaxed);
  return false;
}

}  // namespace evaluation

KILN_INLINE std::mutex& graph_mutex() { return evaluation::state().mutex; }

KILN_INLINE void evaluate(std::vector<Node*> roots, const Replacement* replacement) {
  refuse_if_forked();
  evaluation::refuse_placeholders(roots);
  std::unique_lock lock(graph_mutex());
  evaluation::Evaluation evaluation(lock, std::move(roots), replacement);
  const auto fits = [&](evaluation::Thrift thrift) {
    try {
      evaluation.attempt(thrift);
      return true;
    } catch (const OutOfMemory&) {
      if (!evaluation.refused()) throw;
      return false;
    }
  };
  while (!fits(evaluation::usual)) {
    if (evaluation::relieve(lock, Hoards::find_all(&evaluation::state().walk))) continue;
    if (!fits(evaluation::sparing_together)) evaluation.attempt(evaluation::sparing_alone);
    break;
  }
  if (evaluation::state().hoards.worth_a_look()) evaluation::look_for_hoards(lock);
}

KILN_INLINE BufferRef make_room(Context& context, int64_t bytes) {
  refuse_if_forked();
  if (evaluation::state().hoards.worth_a_look()) {
    std::unique_lock lock(graph_mutex());
    evaluation::look_for_hoards(lock);
  }
  for (;;) {
    try {
      return context.allocate(bytes);
    } catch (const OutOfMemory&) {
      std::unique_lock lock(graph_mutex());
      if (!evaluation::relieve(lock, Hoards::find_all(nullptr))) throw;
    }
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
  shared.walk.decide();
  const Graph graph = shared.walk.graph();
  lock.unlock();
  return make_plan(graph, batch[0]->context->target(), {.fusion = fusion_enabled()});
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
  for (const NodeRef& input : node.inputs) made = std::max(made, input->serial);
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
  if (heaviest != nullptr) sum = std::min(sum, most + made - heaviest->serial);
  node.pending.store(static_cast<uint32_t>(std::min<uint64_t>(sum, UINT32_MAX)), std::memory_order_relaxed);
  if (node.inputs.size() == 0 || node.body != 0) return;
  own_roster().add(node);

  // A view is never worth storing, and a routine or a scan is evaluated through its results.
  if (heaviest == nullptr || node.kind() == Kind::view || node.operation.has_results()) return;
  const uint32_t limit = evaluation::state().pending_limit.load(std::memory_order_relaxed);
  if (sum > limit && evaluation::confirm_estimate(node, limit)) evaluate({&node});
}

KILN_INLINE void set_pending_limit(uint32_t nodes) { evaluation::state().pending_limit = nodes; }

KILN_INLINE Trace::Trace() {
  refuse_if_forked();
  evaluation::State& shared = evaluation::state();
  const std::lock_guard lock(shared.mutex);
  id_ = ++shared.last_trace;
  slot_ = std::ranges::min_element(shared.traces_by_slot) - shared.traces_by_slot.begin();
  if (shared.traces_by_slot[slot_]++ == 0) Traces::holders[slot_] = id_;
}

KILN_INLINE Trace::~Trace() {
  evaluation::State& shared = evaluation::state();
  const std::lock_guard lock(shared.mutex);
  if (--shared.traces_by_slot[slot_] > 0) return;
  Traces::holders[slot_] = 0;
  evaluation::release_inputs(shared, 0);
}

}  // namespace kiln::detail
