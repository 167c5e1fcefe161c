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
  turns.clear();
  next_command = 0;
}

KILN_INLINE void Run::open(const Command& command) {
  std::vector<int64_t> windows;
  for (const PlanArgument& start : std::span(command.arguments).last(command.repeat->strides.size()))
    windows.push_back(static_cast<int64_t>(running::bound(start, bindings, nullptr).bits));
  turns.push_back({next_command, 0, std::exchange(bindings.windows, std::move(windows))});
}

// After the last turn each buffer gets its own number back. The plan knows which of them the carries end in.
KILN_INLINE bool Run::goes_round(const Command& command) {
  const Repeat& repeat = *command.repeat;
  const bool again = ++turns.back().number < repeat.turns;
  for (const std::vector<int>& ring : repeat.rings) {
    const auto buffer = [&](size_t k) -> Buffer*& { return bindings.buffers[command.arguments[ring[k]].index]; };
    const size_t shifts = again ? 1 : ring.size() - static_cast<size_t>(repeat.turns - 1) % ring.size();
    for (size_t shift = 0; shift < shifts; ++shift) {
      for (size_t k = 1; k < ring.size(); ++k) std::swap(buffer(k - 1), buffer(k));
    }
  }
  if (again) {
    for (size_t k = 0; k < repeat.strides.size(); ++k)
      bindings.windows[k] += value_of(repeat.strides[k], bindings.sizes);
    next_command = turns.back().opened;
  } else {
    bindings.windows = std::move(turns.back().outer_windows);
    turns.pop_back();
  }
  return again;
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
  if (context->target().gpu) {
    context->launch(*launch.kernel, arguments, join.tickets, join.bytes);
  } else {
    context->launch_serial(*launch.kernel, arguments, join.bytes);
  }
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
  context->expect(plan.length - next_command);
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
    if (!command.repeat) {
      enqueue(command);
    } else if (!command.closes) {
      open(command);
    } else if (goes_round(command)) {
      ahead = joined.begin();
      continue;
    }
    for (const int k : command.released) made[k].reset();
  }
  for (const auto& [output, buffer] : plan.written) {
    bindings.buffers[buffer]->origin = {inquiry, plan.lineage->outputs[output]};
    bindings.buffers[buffer]->looks = 0;
  }
}

}  // namespace kiln::detail
