// A plan on its way to the device.
#pragma once

#include <memory>

#include "plan_cache.hpp"
#include "walk.hpp"

namespace kiln::detail {

/// All memory is taken before the first launch, so running out of it changes nothing. If a launch is refused, the
/// inputs may be half overwritten: the results then keep the run, and the next use of one resumes it.
struct Run {
  KILN_INLINE Run(Context& context, std::shared_ptr<const Program> program, Bindings bindings);

  /// Enqueues the steps that are left.
  KILN_INLINE void resume();

  Context* context;
  std::shared_ptr<const Program> program;
  Bindings bindings;
  size_t next_step = 0;
};

}  // namespace kiln::detail
