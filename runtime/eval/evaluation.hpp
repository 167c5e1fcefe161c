// One attempt to give pending nodes their values: the walk, the plan and the run.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <span>
#include <vector>

#include "blockers.hpp"
#include "evaluate.hpp"
#include "hoards.hpp"
#include "lane.hpp"

namespace kiln::detail {

/// What all evaluations share, under its mutex.
struct Evaluator {
  /// Never destroyed, since global arrays may outlive it.
  static Evaluator& only() {
    static auto* const evaluator = new Evaluator;
    return *evaluator;
  }

  /// Drops the inputs of the evaluated nodes from `first` on, unless a trace needs them.
  KILN_INLINE void release_inputs(size_t first);

  std::mutex mutex;
  PlanCache plans;
  Hoards hoards;
  Blockers blockers;
  uint64_t looks = 0;              // for hoards, because the memory in use had grown
  std::vector<NodeRef> evaluated;  // and still with their inputs, for a trace

  uint64_t last_trace = 0;
  std::array<int, Traces::holders.size()> traces_by_slot{};
  std::atomic<uint64_t> refusals = 0;
};

/// It holds the evaluator's lock, but for while it compiles, enqueues, or waits for its turn.
class Evaluation {
 public:
  Evaluation(GraphLock& lock, Scratch<Node*> roots, const Replacement* replacement = nullptr)
      : lock_(lock), roots_(std::move(roots)), replacement_(replacement) {}

  /// May be called again if it throws. `sparing` is the plan's option.
  KILN_INLINE void attempt(bool sparing);

  /// Whether an attempt has failed after its first launch. Its results then resume it.
  bool cut_short() const { return cut_short_; }

  /// Goes over what is pending on one device, and gives that. Null if nothing is left.
  KILN_INLINE Context* walk(bool sparing);

  /// The latest on the device that walk() last gave, once its lane is not busy.
  const Walk& last_walk() { return Lane::await(lock_, *context_).walk; }

  /// Marks what is still pending as too large for its device.
  KILN_INLINE void give_up();

 private:
  KILN_INLINE void run_all(bool sparing, bool with_dependants);
  KILN_INLINE bool add_blockers();
  KILN_INLINE void add_dependants(bool sparing, bool tight);
  KILN_INLINE void drop_dependants();
  KILN_INLINE void compile(Context& context, PlanOptions options, const Digest& digest, std::optional<Outline> outline);
  KILN_INLINE void join(Context& context, PlanOptions options, const SizedProgram& found);
  KILN_INLINE void run(Context& context, const SizedProgram& sized);
  KILN_INLINE void replace();

  Evaluator& shared_ = Evaluator::only();
  GraphLock& lock_;
  Scratch<Node*> roots_;
  const Replacement* replacement_;
  Context* context_ = nullptr;         // of the last walk
  Lane* lane_ = nullptr;               //
  std::vector<NodeRef> dependants_;    // among the roots, though nobody asked for them
  std::optional<int> smaller_groups_;  // for the next plan, since the driver could not run the last
  size_t memos_used_ = 0;              // by all its walks
  bool replaces_ = false;              // the last walk is of the last device
  bool cut_short_ = false;
};

}  // namespace kiln::detail
