// A plan on its way to the device.
#pragma once

#include <memory>

#include "plan_cache.hpp"
#include "walk.hpp"

namespace kiln::detail {

/// Takes and frees the plan's buffers as a run would. Throws OutOfMemory.
KILN_INLINE void rehearse(const Plan& plan, std::span<const int64_t> sizes, Context& context);

/// All memory is taken before the first launch, if only in rehearsal, so running out of it changes nothing. If a launch
/// is refused, the inputs may be half overwritten: the results then keep the run, and the next use of one resumes it.
struct Run {
  /// Of a run that is clear, but for its sizes. It only borrows the program and the walk's buffers.
  KILN_INLINE void prepare(Context& where, const Program& what, const Walk& walk);

  /// Enqueues the commands that are left.
  KILN_INLINE void resume();

  /// Lets go of the buffers, but keeps its own memory for the next run.
  KILN_INLINE void clear();

  Context* context = nullptr;
  const Program* program = nullptr;
  std::span<const JoinedLaunch> joined;  // the program's, unless each command is to be launched by itself
  Bindings bindings;
  std::vector<BufferRef> made;
  std::shared_ptr<Inquiry> inquiry;  // if a bad index may spoil a result
  size_t next_command = 0;
  std::vector<Argument> arguments;  // of that command

  /// A repeat that is under way.
  struct Turn {
    size_t opened;  // by this command
    int64_t number;
    std::vector<int64_t> outer_windows;
  };
  std::vector<Turn> turns;  // the innermost last

 private:
  KILN_INLINE void open(const Command& command);
  KILN_INLINE bool goes_round(const Command& command);
  KILN_INLINE void take(std::span<const int> buffers);
  KILN_INLINE void enqueue(const Command& command);
  KILN_INLINE void enqueue(const JoinedLaunch& launch);
  size_t inputs() const { return bindings.buffers.size() - made.size(); }
};

/// A run that a refused launch cut short, with all that it had borrowed.
struct UnfinishedRun {
  Run run;
  std::shared_ptr<const Program> program;
  std::vector<BufferRef> inputs;
};

/// Whether a run has to be resumed to fill the node's buffer. Its device's lane must not be busy.
inline bool awaits_run(Node& node) {
  if (node.unfinished() == nullptr) return false;
  if (const Run& run = node.unfinished()->run; run.next_command < run.program->plan.commands.size()) return true;
  node.extras()->unfinished.reset();
  return false;
}

}  // namespace kiln::detail
