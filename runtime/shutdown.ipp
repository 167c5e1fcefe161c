#pragma once

#include <cstdlib>

#include "cache/writer.hpp"
#include "context_state.hpp"
#include "profile/recorder.hpp"
#include "shutdown.hpp"

namespace kiln::detail {
namespace shutdown {

inline void settle() {
  for (const Context* context : open_contexts()) {
    if (const auto waking = context->state().waking; waking.valid()) waking.wait();
  }
  drain_all_queues();
  finish_cache_writes();
}

inline std::atomic<bool>& has_exited() {
  static constinit std::atomic<bool> exited = false;
  return exited;
}

inline void at_exit() {
  write_exit_report();
  settle();
  has_exited() = true;
}

struct SettlesAtEndOfThread {
  ~SettlesAtEndOfThread() { settle(); }
};

}  // namespace shutdown

// PoCL compiles a kernel on its own threads when it first runs, with statics that LLVM makes at that moment and that
// are therefore destroyed before any handler given to atexit() earlier. Only the exiting thread's own objects come
// sooner. The handler is for an exit from a thread that never came here.
KILN_INLINE void settle_before_exit() {
  [[maybe_unused]] static const int registered = std::atexit(shutdown::at_exit);
  [[maybe_unused]] static thread_local const shutdown::SettlesAtEndOfThread guard;
}

KILN_INLINE bool exiting() { return shutdown::has_exited(); }

}  // namespace kiln::detail
