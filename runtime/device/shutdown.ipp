#pragma once

#include <cstdlib>

#include "../cache/writer.hpp"
#include "../host/fork.hpp"
#include "../profile/recorder.hpp"
#include "context_state.hpp"
#include "shutdown.hpp"

namespace kiln::detail {
namespace shutdown {

inline constinit std::atomic<bool> exited = false;

inline void settle() {
  if (forked) return;
  for (const Context* context : open_contexts()) {
    if (const auto waking = context->state().waking; waking.valid()) waking.wait();
  }
  finish_all_queues();
  finish_cache_writes();
}

inline void at_exit() {
  if (!forked) write_exit_report();
  settle();
  exited = true;
}

// Windows ends a thread under the loader's lock, where a wait for another thread may never end. Nor is there a need:
// a driver is a DLL, whose statics outlast the program's exit handlers.
inline bool settle_at_end_of_thread() noexcept {
#ifndef _WIN32
  [[maybe_unused]] static thread_local const struct Guard {
    ~Guard() { settle(); }
  } guard;
#endif
  return true;
}

/// The main thread is the one that exits, also where only others use Kiln.
inline const bool main_thread_settles = settle_at_end_of_thread();

}  // namespace shutdown

// PoCL compiles a kernel on its own threads when it first runs, with statics that LLVM makes at that moment and that
// are therefore destroyed before any handler given to atexit() earlier. Only the exiting thread's own objects come
// sooner. The handler is for an exit from a thread that never came here.
KILN_INLINE void settle_before_exit() {
  [[maybe_unused]] static const int registered = std::atexit(shutdown::at_exit);
  shutdown::settle_at_end_of_thread();
}

KILN_INLINE bool exiting() { return shutdown::exited || forked; }

}  // namespace kiln::detail
