#pragma once

#include <algorithm>

#include "../device/context_state.hpp"
#include "run.hpp"

namespace kiln::detail {

namespace running {

inline Argument bound(const PlanArgument& argument, const Bindings& bindings, const Inquiry* inquiry) {
  auto bits = static_cast<uint64_t>(value_of(argument.value, bindings.sizes));
  switch (argument.kind) {
    case PlanArgument::Kind::constant: break;
    case PlanArgument::Kind::number: bits = static_cast<uint64_t>(argument.bits); break;
    case PlanArgument::Kind::scalar: bits = bindings.scalars[argument.index]; break;
    case PlanArgument::Kind::offset: bits += static_cast<uint64_t>(bindings.windows[argument.index]); break;
    case PlanArgument::Kind::check: bits += static_cast<uint64_t>(inquiry->first_check); break;
    case PlanArgument::Kind::reports: return inquiry->reports;
    case PlanArgument::Kind::buffer:
      return {argument.index < 0 ? 0 : reinterpret_cast<uintptr_t>(bindings.buffers[argument.index]->handle),
              sizeof(void*)};
  }
  return {bits, argument.size};
}

/// Null if nothing can be spoilt.
inline std::shared_ptr<Inquiry> inquiry_into(const Plan& plan, const Bindings& bindings) {
  const auto suspect = [](const Buffer* buffer) { return is_suspect(*buffer); };
  if (bindings.checks.empty() && std::ranges::none_of(bindings.buffers, suspect)) return nullptr;
  auto inquiry = std::make_shared<Inquiry>();
  inquiry->lineage = plan.lineage;
  inquiry->checks = bindings.checks;
  for (int k = 0; k < std::ssize(bindings.buffers); ++k) {
    if (suspect(bindings.buffers[k])) inquiry->suspects.emplace_back(k, bindings.buffers[k]->origin);
  }
  return inquiry;
}

/// The reports of a run's first part may have been read already, so the rest needs places of its own.
inline std::shared_ptr<Inquiry> sequel_to(const std::shared_ptr<Inquiry>& earlier) {
  auto inquiry = std::make_shared<Inquiry>();
  inquiry->lineage = earlier->lineage;
  inquiry->checks = earlier->checks;
  inquiry->earlier = earlier;
  return inquiry;
}

}  // namespace running

KILN_INLINE void rehearse(const Plan& plan, std::span<const int64_t> sizes, Context& context) {
  std::vector<BufferRef> held(plan.buffer_bytes.size());
  const auto take = [&](int k) { held[k] = context.allocate(value_of(plan.buffer_bytes[k], sizes)); };
  std::ranges::for_each(plan.at_start, take);
  for (const Command& command : plan.commands) {
    std::ranges::for_each(command.taken, take);
    for (const int k : command.released) held[k].reset();
  }
}

KILN_INLINE void Run::prepare(Context& where, const Program& what, const Walk& walk) {
  context = &where;
  program = &what;
  const Plan& plan = program->plan;
  walk.bind(bindings);
  inquiry = running::inquiry_into(plan, bindings);
  made.resize(plan.buffer_bytes.size());
  bindings.buffers.resize(bindings.buffers.size() + made.size());
  if (plan.at_start.size() < made.size()) rehearse(plan, bindings.sizes, where);
  take(plan.at_start);
}

KILN_INLINE void Run::take(std::span<const int> buffers) {
  for (const int k : buffers) {
    if (!made[k]) made[k] = context->allocate(value_of(program->plan.buffer_bytes[k], bindings.sizes));
    bindings.buffers[inputs() + k] = made[k].get();
  }
}

KILN_INLINE void Run::clear() {
  made.clear(), bindings.buffers.clear(), bindings.scalars.clear(), bindings.windows.clear(), bindings.checks.clear();
  inquiry.reset();
  joined = {};
  next_command = 0;
}

KILN_INLINE void Run::enqueue(const Command& command) {
  const int64_t bytes = value_of(command.bytes, bindings.sizes);
  if (command.kernel < 0) {
    context->copy(*bindings.buffers[command.arguments[0].index], *bindings.buffers[command.arguments[1].index], bytes);
    return;
  }
  arguments.resize(command.arguments.size());
  for (size_t k = 0; k < arguments.size(); ++k)
    arguments[k] = running::bound(command.arguments[k], bindings, inquiry.get());
  context->launch(*program->kernels[command.kernel], arguments, value_of(command.groups, bindings.sizes), bytes);
}

KILN_INLINE void Run::enqueue(const JoinedLaunch& launch) {
  const Join& join = launch.join;
  const auto commands = std::span(program->plan.commands).subspan(join.first, join.end - join.first);
  for (const Command& command : commands) take(command.taken);
  arguments.assign(1, launch.table);
  for (const PlanArgument& argument : join.arguments)
    arguments.push_back(running::bound(argument, bindings, inquiry.get()));
  context->launch(*launch.kernel, arguments, join.tickets, join.bytes);
  for (const Command& command : commands) {
    for (const int k : command.released) made[k].reset();
  }
}

KILN_INLINE void Run::resume() {
  const Plan& plan = program->plan;
  std::unique_lock<std::mutex> reporting;
  if (inquiry) {
    const auto opened = next_command == 0 ? inquiry : running::sequel_to(inquiry);
    reporting = context->state().faults.open(opened);
    inquiry = opened;
  }
  context->expect(plan.commands.size() - next_command);
  for (auto ahead = joined.begin(); next_command < plan.commands.size(); ++next_command) {
    while (ahead != joined.end() && ahead->join.first < next_command) ++ahead;
    if (ahead != joined.end() && ahead->join.first == next_command &&
        is_still_small(ahead->join, plan, bindings.sizes, context->target())) {
      enqueue(*ahead);
      next_command = ahead->join.end - 1;
      continue;
    }
    const Command& command = plan.commands[next_command];
    take(command.taken);
    enqueue(command);
    for (const int k : command.released) made[k].reset();
  }
  for (const auto& [output, buffer] : plan.written) {
    bindings.buffers[buffer]->origin = {inquiry, plan.lineage->outputs[output]};
    bindings.buffers[buffer]->looks = 0;
  }
}

}  // namespace kiln::detail
