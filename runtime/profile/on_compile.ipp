#pragma once

#include <mutex>
#include <utility>

#include "../settings/settings.hpp"
#include "on_compile.hpp"
#include "stage.hpp"

namespace kiln {
namespace detail::compile_watch {

struct Watcher {
  std::recursive_mutex mutex;  // held during a call, which may itself replace the callback
  std::shared_ptr<CompileCallback> callback;
};

inline Watcher& watcher() {
  static auto* const watcher = new Watcher;
  return *watcher;
}

inline bool& calling() {
  static constinit thread_local bool calling = false;
  return calling;
}

inline std::weak_ptr<CompileCallback> audience() {
  if (calling()) return {};
  const std::lock_guard lock(watcher().mutex);
  return watcher().callback;
}

}  // namespace detail::compile_watch

KILN_INLINE void on_compile(CompileCallback callback) {
  auto next = callback ? std::make_shared<CompileCallback>(std::move(callback)) : nullptr;
  auto& watcher = detail::compile_watch::watcher();
  const std::lock_guard lock(watcher.mutex);
  watcher.callback.swap(next);
  next.reset();  // before another thread can find it alive
}

namespace detail {

KILN_INLINE bool compiles_are_watched() { return !compile_watch::audience().expired(); }

KILN_INLINE bool in_compile_callback() { return compile_watch::calling(); }

KILN_INLINE CompileNotice::CompileNotice(const Compilation& compilation) : compilation_(compilation) {
  if (compilation.kernels == 0) return;
  callback_ = compile_watch::audience();
  tell();
  start_ = now_nanoseconds();
}

KILN_INLINE CompileNotice::~CompileNotice() {
  if (!is_heard()) return;
  compilation_.ended = true;
  compilation_.seconds = seconds_since(start_);
  tell();
}

// An exception would make work that is done, such as an optimiser's step, look as if it had failed.
KILN_INLINE void CompileNotice::tell() const {
  const std::lock_guard lock(compile_watch::watcher().mutex);
  const std::shared_ptr<CompileCallback> callback = callback_.lock();
  if (!callback) return;
  compile_watch::calling() = true;
  try {
    (*callback)(compilation_);
  } catch (...) {
    if (logs(Topic::compile)) log_line("the callback of on_compile threw an exception, which is dropped");
  }
  compile_watch::calling() = false;
}

}  // namespace detail
}  // namespace kiln
