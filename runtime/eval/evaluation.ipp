#pragma once

#include <algorithm>
#include <bit>
#include <exception>
#include <unordered_set>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/sort_stably.hpp"
#include "../../compiler/fuse/order_sections.hpp"
#include "../device/context_state.hpp"
#include "../device/shutdown.hpp"
#include "../profile/on_compile.hpp"
#include "../profile/replanning.hpp"
#include "../profile/stage.hpp"
#include "../settings/settings.hpp"
#include "evaluation.hpp"

namespace kiln::detail {

namespace evaluation {

// What a run may store for other pending values, before it sees whether to evaluate those too.
inline constexpr int64_t most_spilt_bytes = 2 * slack_bytes;

// The memos that an evaluation uses and makes, so that a step with more such calls still settles on one plan.
inline constexpr size_t most_memos = 16;

/// Moves the pending roots of one device to the front, and gives them.
inline std::span<Node* const> next_batch(Scratch<Node*>& roots) {
  std::erase_if(roots, [](const Node* node) { return node->size() == 0 || node->evaluated(); });
  if (roots.empty()) return {};
  const auto here = [context = roots[0]->context()](const Node* node) { return node->context() == context; };
  if (std::ranges::all_of(roots, here)) return roots;
  return {roots.begin(), std::stable_partition(roots.begin(), roots.end(), here)};
}

/// Another device may evaluate a guest while the lock is not held, which would free the nodes behind it.
inline std::vector<NodeRef> hold_if_shared(const Walk& walk) {
  std::vector<NodeRef> held;
  if (!walk.has_guests()) return held;
  for (const Walk::Entry& entry : walk.entries()) held.push_back(NodeRef::share(*entry.node));
  return held;
}

inline PlannedGraph for_profiler(const Walk& walk, const Outline& outline) {
  PlannedGraph graph{outline.structure.low, {}};
  for (const Walk::Entry& entry : walk.entries()) {
    const Node& node = *entry.node;
    graph.values.push_back({node.evaluated()            ? "an input"
                            : node.kind() == Kind::view ? "a view"
                                                        : "a result",
                            node.shape()});
  }
  sort_stably(graph.values, {}, [](const PlannedGraph::Value& value) { return value.what != "an input"; });
  return graph;
}

}  // namespace evaluation

KILN_INLINE void Evaluator::release_inputs(size_t first) {
  const auto released = [](const NodeRef& node) {
    if (node->traced() && node->references > 1) return false;
    node->drop_inputs();
    return true;
  };
  evaluated.erase(std::remove_if(evaluated.begin() + static_cast<ptrdiff_t>(first), evaluated.end(), released),
                  evaluated.end());
}

KILN_INLINE void Evaluation::attempt(bool sparing) {
  try {
    run_all(sparing, true);
  } catch (const Error&) {
    if (dependants_.empty() || cut_short_) throw;
    drop_dependants();  // the error may be theirs
    run_all(sparing, false);
  }
  replace();
}

KILN_INLINE void Evaluation::run_all(bool sparing, bool with_dependants) {
  const PlanOptions options{fusion_enabled(), sparing};
  bool with_blockers = with_dependants;
  while (Context* context = walk(sparing)) {
    if (!lane_->walk.contested().empty() && std::exchange(with_blockers, false) && add_blockers()) continue;
    const Digest digest = lane_->walk.digest(options);
    const SizedProgram* sized = shared_.plans.find(digest);
    const int64_t spilt = lane_->walk.spilt_bytes();
    const bool tight = spilt > 0 && (sparing || spilt > room_beside(bytes_in_use()) / 4);
    if (with_dependants && (tight || (sized == nullptr && spilt > evaluation::most_spilt_bytes))) {
      with_dependants = false;
      add_dependants(sparing, tight);
      continue;
    }
    // What spares memory has been weighed to the byte, for these sizes.
    const Outline* outline = sized == nullptr && !sparing ? &lane_->walk.outline(options) : nullptr;
    if (outline != nullptr) sized = shared_.plans.find_in_family(digest, *outline);
    if (sized != nullptr && sized->program->joining && sized->program->joining->is_due(sized->program->plan)) {
      join(*context, options, *sized);
    } else if (sized != nullptr) {
      run(*context, *sized);
    } else {  // other threads may change the graph meanwhile
      compile(*context, options, digest, outline != nullptr ? std::optional(*outline) : std::nullopt);
    }
  }
}

KILN_INLINE Context* Evaluation::walk(bool sparing) {
  for (std::span<Node* const> batch; !(batch = evaluation::next_batch(roots_)).empty();) {
    context_ = batch[0]->context();
    const bool waited = Lane::is_busy(*context_);
    lane_ = &Lane::await(lock_, *context_);
    if (waited) continue;  // the other thread may have evaluated some
    lane_->walk.start(batch, *context_);
    if (const Node* unfilled = lane_->walk.unfilled()) {
      lane_->finish(lock_, *unfilled);
      continue;
    }
    if (const size_t found = lane_->walk.recall(); found > 0) {
      memos_used_ += found;
      continue;
    }
    if (!sparing && memos_used_ < evaluation::most_memos) lane_->walk.want_memos(evaluation::most_memos - memos_used_);
    replaces_ = replacement_ != nullptr && batch.size() == roots_.size();
    lane_->walk.decide(sparing, replaces_ ? replacement_->old : std::span<Node* const>());
    return context_;
  }
  return nullptr;
}

KILN_INLINE void Evaluation::give_up() {
  if (walk(false) == nullptr) return;
  for (const Walk::Entry& entry : lane_->walk.entries()) entry.node->refused = true;
  ++shared_.refusals;
}

KILN_INLINE bool Evaluation::add_blockers() {
  std::vector<NodeRef> found = shared_.blockers.find(lane_->walk);
  for (NodeRef& node : found) roots_.push_back(dependants_.emplace_back(std::move(node)).get());
  return !found.empty();
}

// A total over a loop's steps needs each step only for a moment, and joins. A gradient needs all at once, and does not
// unless memory is tight.
KILN_INLINE void Evaluation::add_dependants(bool sparing, bool tight) {
  const int64_t spilt = lane_->walk.spilt_bytes();
  for (std::vector<NodeRef> found; !(found = Hoards::find_dependants(lane_->walk)).empty();) {
    for (NodeRef& node : found) roots_.push_back(dependants_.emplace_back(std::move(node)).get());
    if (walk(sparing) == nullptr) return;
  }
  if (tight || dependants_.empty() || walk(sparing) == nullptr) return;
  if (eager_peak(lane_->walk.graph()) >= spilt / 2) drop_dependants();
}

KILN_INLINE void Evaluation::drop_dependants() {
  std::unordered_set<const Node*> dropped;
  for (const NodeRef& node : dependants_) dropped.insert(node.get());
  std::erase_if(roots_, [&](const Node* node) { return dropped.contains(node); });
  dependants_.clear();
}

KILN_INLINE void Evaluation::compile(Context& context, PlanOptions options, const Digest& digest,
                                     std::optional<Outline> outline) {
  if (exiting()) throw Error("eval: the program is exiting, and cannot compile. Evaluate before main returns.");
  if (outline && profiling()) note_planning(evaluation::for_profiler(lane_->walk, *outline));
  std::optional<Lifting> lifting = outline ? shared_.plans.lifting_for(outline->structure) : std::nullopt;
  const Graph graph = lane_->walk.graph(lifting ? &*lifting : nullptr);
  Target target = context.target();
  if (smaller_groups_)
    target.max_group_size = static_cast<int>(std::bit_floor(static_cast<unsigned>(*smaller_groups_)));

  const Unlocked unlocked(lock_);
  Plan plan = timed_plan(graph, target, options);
  if (options.sparing) rehearse(plan, {}, context);  // its many kernels would make a refusal slow
  Context::State& state = context.state();
  const CompileNotice notice({.kernels = compiles_are_watched() ? state.kernels.count_unbuilt(plan.sources) : 0});
  std::shared_ptr<const Program> program = build_program(std::move(plan), context);
  {
    const std::lock_guard relocked(lock_);
    smaller_groups_ = program->smaller_groups;
    if (smaller_groups_) return;
    shared_.plans.insert(digest, outline ? &*outline : nullptr, std::move(program));

    // PoCL does most of its compiling at a kernel's first launch, so there the notice lasts until the run has ended.
    if (!notice.is_heard() || !is_pocl(state.device.info().platform) || walk(options.sparing) != &context) return;
    if (const SizedProgram* sized = shared_.plans.find(lane_->walk.digest(options))) run(context, *sized);
  }
  const StageTimer timer(Stage::wait);
  finish_quietly(state.queue);
}

KILN_INLINE void Evaluation::join(Context& context, PlanOptions options, const SizedProgram& found) {
  const auto [program, sizes] = found;  // the cache may forget them while the lock is not held
  Joining& joining = *program->joining;
  const size_t each = program->plan.length, launched = joining.runs * each;
  const size_t needed = shared_.plans.claim_join(lane_->walk.outline(options).structure, launched);
  const bool may_compile = launched >= needed || joining.due == Joining::repaying_launches;
  std::vector<KernelSource> sources = std::exchange(joining.sources, {});  // so that no other thread does the same
  std::optional<std::vector<JoinedLaunch>> launches;
  {
    const Unlocked unlocked(lock_);
    launches = build_joined(program->plan, sources, sizes, may_compile, context);
  }
  if (launches) {
    joining.launches = std::move(*launches);
  } else {
    joining.sources = std::move(sources);
    joining.due = std::min(needed + each, Joining::repaying_launches);
  }
}

KILN_INLINE void Evaluation::run(Context& context, const SizedProgram& sized) {
  if (profiling()) note_run();
  Walk& walk = lane_->walk;
  std::shared_ptr<const Program> program = sized.program;  // the cache may forget it while the lock is not held
  lane_->run.bindings.sizes = sized.sizes;
  if (program->joining) lane_->run.joined = program->joining->for_next_run(context);
  const auto clear = [](Run* run) { run->clear(); };
  const std::unique_ptr<Run, decltype(clear)> started(&lane_->run);
  std::vector<NodeRef> held = evaluation::hold_if_shared(walk);
  std::exception_ptr failure;
  try {
    lane_->occupy(lock_, [&] {
      started->prepare(context, *program, walk);
      started->resume();
    });
  } catch (...) {
    if (started->next_command == 0) throw;
    failure = std::current_exception();
    cut_short_ = true;
  }
  const Plan& plan = program->plan;
  const auto unfinished =
      failure ? std::make_shared<UnfinishedRun>(UnfinishedRun{*started, std::move(program), walk.inputs()}) : nullptr;
  const size_t first = shared_.evaluated.size();
  walk.commit(plan.outputs, started->made, unfinished, shared_.evaluated);
  held.clear();
  shared_.release_inputs(first);
  // A replacement has now happened, and must not look as if it had not. The results' next use resumes the run.
  if (replaces_) return replace();
  if (failure) std::rethrow_exception(failure);
}

KILN_INLINE void Evaluation::replace() {
  if (replacement_ != nullptr) std::exchange(replacement_, nullptr)->commit();
}

}  // namespace kiln::detail
