#pragma once

#include "context_state.hpp"
#include "pocl_gate.hpp"

namespace kiln::detail {

KILN_INLINE std::shared_mutex& pocl_gate() {
  static auto* const gate = new std::shared_mutex;
  return *gate;
}

// PoCL keeps loaded kernels for the whole process, so a run in any context counts.
KILN_INLINE std::unique_lock<std::shared_mutex> halt_pocl() {
  const auto drain = [] {
    for (const Context* context : open_contexts()) {
      if (context->state().gated) finish_quietly(context->state().queue);
    }
  };
  drain();  // so that launches wait only for those that are made meanwhile
  std::unique_lock lock(pocl_gate());
  drain();
  return lock;
}

}  // namespace kiln::detail
