#pragma once

#include <cstdlib>
#ifndef _WIN32
#include <pthread.h>
#endif

#include "cache/writer.hpp"
#include "context_state.hpp"
#include "profile/recorder.hpp"
#include "shutdown.hpp"

namespace kiln::detail {
namespace shutdown {

/// The child of a fork has none of the driver's threads, so it would wait for ever.
inline constinit std::atomic<bool> forked = false;
inline constinit std::atomic<bool> exited = false;

inline void settle() {
  if (forked) return;
  for (const Context* context : open_contexts()) {
    if (const auto waking = context->state().waking; waking.valid()) waking.wait();
  }
  drain_all_queues();
  finish_cache_writes();
}

inline void at_exit() {
  if (!forked) write_exit_report();
  settle();
  exited = true;
}

inline int watch_process() {
#ifndef _WIN32
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
#endif
  return std::atexit(at_exit);
}

inline bool settle_at_end_of_thread() noexcept {
  [[maybe_unused]] static thread_local const struct Guard {
    ~Guard() { settle(); }
  } guard;
  return true;
}

/// The main thread is the one that exits, also where only others use Kiln.
inline const bool main_thread_settles = settle_at_end_of_thread();

}  // namespace shutdown

// PoCL compiles a kernel on its own threads when it first runs, with statics that LLVM makes at that moment and that
// are therefore destroyed before any handler given to atexit() earlier. Only the exiting thread's own objects come
// sooner. The handler is for an exit from a thread that never came here.
KILN_INLINE void settle_before_exit() {
  [[maybe_unused]] static const int registered = shutdown::watch_process();
  shutdown::settle_at_end_of_thread();
}

KILN_INLINE bool exiting() { return shutdown::exited; }

}  // namespace kiln::detail
