#pragma once

#include "context_state.hpp"
#include "pocl_gate.hpp"

namespace kiln::detail {

KILN_INLINE std::mutex& pocl_gate() {
  static auto* const gate = new std::mutex;
  return *gate;
}

// PoCL keeps loaded kernels for the whole process, so a run in any context counts.
KILN_INLINE std::unique_lock<std::mutex> halt_pocl() {
  std::unique_lock lock(pocl_gate());
  for (const Context* context : open_contexts()) {
    if (context->state().gated) finish_quietly(context->state().queue);
  }
  return lock;
}

}  // namespace kiln::detail
