#pragma once

#include "run.hpp"

namespace kiln::detail {

namespace running {

inline Argument bound(const PlanArgument& argument, const Bindings& bindings, Context& context) {
  auto bits = static_cast<uint64_t>(argument.value);
  switch (argument.kind) {
    case PlanArgument::Kind::constant: break;
    case PlanArgument::Kind::scalar: bits = bindings.scalars[argument.index]; break;
    case PlanArgument::Kind::offset: bits += static_cast<uint64_t>(bindings.windows[argument.index]); break;
    case PlanArgument::Kind::fault: return context.fault_flag();
    case PlanArgument::Kind::buffer:
      return {argument.index < 0 ? 0 : reinterpret_cast<uintptr_t>(bindings.buffers[argument.index]->handle),
              sizeof(void*)};
  }
  return {bits, argument.size};
}

}  // namespace running

KILN_INLINE void Run::prepare(Context& where, const Program& what, const Walk& walk) {
  context = &where;
  program = &what;
  walk.bind(bindings);
  for (const int64_t bytes : program->plan.buffer_bytes)
    bindings.buffers.push_back(made.emplace_back(context->allocate(bytes)).get());
}

KILN_INLINE void Run::clear() {
  made.clear(), bindings.buffers.clear(), bindings.scalars.clear(), bindings.windows.clear();
  next_step = 0;
}

KILN_INLINE void Run::resume() {
  for (const std::vector<Step>& steps = program->plan.steps; next_step < steps.size(); ++next_step) {
    const Step& step = steps[next_step];
    if (step.kernel < 0) {
      context->copy(*bindings.buffers[step.arguments[0].index], *bindings.buffers[step.arguments[1].index], step.bytes);
      continue;
    }
    arguments.resize(step.arguments.size());
    for (size_t k = 0; k < arguments.size(); ++k) arguments[k] = running::bound(step.arguments[k], bindings, *context);
    context->launch(*program->kernels[step.kernel], arguments, step.groups, step.bytes);
  }
}

}  // namespace kiln::detail
