// Context::launch(), the path that every kernel takes, and Context::copy().
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../host/text.hpp"
#include "../profile/counters.hpp"
#include "../profile/recorder.hpp"
#include "../settings/settings.hpp"
#include "context_state.hpp"
#include "shutdown.hpp"

namespace kiln::detail {
namespace launching {

/// Some drivers hold work back until a flush, and some queue without bound, so that a loop which never reads would fill
/// the host's memory with commands. This keeps the device busy, and the host at most two stretches ahead of it.
inline void keep_pace(Context::State& state) {
  constexpr uint64_t flush_every = 128, stretch = 4096;
  const uint64_t count = ++state.launches;
  if (count % flush_every != 0) return;
  check(clFlush(state.queue.commands.get()), "clFlush");
  if (count % stretch != 0) return;
  const std::lock_guard lock(state.pacing);
  const Owned<cl_event> previous = std::exchange(state.milestone, mark(state.queue));
  if (!previous) return;
  StageTimer timer(Stage::wait);
  timer.set_count(0);
  wait_for(state.queue, previous.get());
}

/// `alignment` is a power of two.
inline size_t aligned(size_t bytes, size_t alignment) { return (bytes + alignment - 1) & ~(alignment - 1); }

/// Those that the kernel does not hold already. In a struct, each is aligned to its size. Under the kernel's lock.
inline cl_int set_arguments(Kernel& kernel, std::span<const Argument> arguments) {
  const uint64_t released = buffers_released.load(std::memory_order_relaxed);
  if (std::exchange(kernel.buffers_released, released) != released) kernel.arguments.clear();
  kernel.arguments.resize(arguments.size());
  const bool packs = !kernel.packed.empty();
  if (packs) kernel.values.resize(arguments.size() * sizeof(uint64_t));
  cl_uint place = kernel.first_argument;
  size_t end = 0, widest = 1;
  for (size_t k = 0; k < arguments.size(); ++k) {
    const auto& [bits, size] = arguments[k];
    if (packs && kernel.packed[k]) {
      const size_t start = aligned(end, size);
      std::memcpy(&kernel.values[start], &bits, sizeof bits);
      end = start + size, widest = std::max<size_t>(widest, size);
      continue;
    }
    const cl_uint own = place++;
    if (kernel.arguments[k] == bits) continue;
    if (const cl_int status = clSetKernelArg(kernel.handle.get(), own, size, &bits); status != CL_SUCCESS)
      return status;
    kernel.arguments[k] = bits;
  }
  return packs ? clSetKernelArg(kernel.handle.get(), place, aligned(end, widest), kernel.values.data()) : CL_SUCCESS;
}

inline cl_int enqueue(Context::State& state, Kernel& kernel, std::span<const Argument> arguments, int64_t groups,
                      cl_event* event) {
  const size_t items = static_cast<size_t>(groups) * kernel.group_size;
  const auto gate = state.gated ? std::shared_lock(pocl_gate()) : std::shared_lock<std::shared_mutex>();
  const std::lock_guard lock(kernel.mutex);
  if (const cl_int status = set_arguments(kernel, arguments); status != CL_SUCCESS) return status;
  return state.timing.enqueue(event, [&](cl_command_queue commands, cl_uint waits, const cl_event* after) {
    return clEnqueueNDRangeKernel(commands, kernel.handle.get(), 1, nullptr, &items, &kernel.group_size, waits, after,
                                  event);
  });
}

[[noreturn]] inline void explain_refusal(Context::State& state, const Kernel& kernel, cl_int status, int64_t bytes) {
  if (is_shortage(status)) state.pool.refuse(formatted("launch {} over {}", kernel.name, format_bytes(bytes)));
  const size_t most = largest_group_of(kernel.handle.get(), state.queue.device);
  std::string message = formatted("cannot launch {} on {}: {}.", kernel.name, state.device.name(), status_name(status));
  if (kernel.group_size > most && (status == CL_INVALID_WORK_GROUP_SIZE || status == CL_OUT_OF_RESOURCES)) {
    message += formatted(" It has work-groups of {0}, and the driver allows it {1}. Try KILN_TARGET=group={1}.",
                         kernel.group_size, most);
  }
  throw DeviceError(message);
}

/// Whether it needs no caller to tell that the driver will never take it.
inline bool is_routine(const Kernel& kernel, int64_t groups) {
  return kernel.proven.load(std::memory_order_relaxed) && groups < INT32_MAX;
}

}  // namespace launching

KILN_INLINE void employ_courier(Context::State& state) {
  state.queue.mailbox->dismiss();  // it would not hear of the courier's commands
  state.queue.courier->employ([&state](Kernel* kernel, std::span<const Argument> arguments, int64_t groups) -> int {
    if (kernel == nullptr) return state.staging.enqueue_write(arguments);
    try {
      launching::keep_pace(state);
      return launching::enqueue(state, *kernel, arguments, groups, nullptr);
    } catch (const std::exception&) {  // a wait that fails has marked the device's arrays as lost
      return CL_OUT_OF_RESOURCES;
    }
  });
}

KILN_INLINE void Context::expect(size_t launches) {
  Courier& courier = *state().queue.courier;
  launch_thread_enabled() && !profiling() && !exiting() ? courier.expect(launches) : courier.note_wait();
}

// Nothing throws once the kernel is enqueued, so a caller that sees an error knows that no buffer was written.
KILN_INLINE void Context::launch(Kernel& kernel, std::span<const Argument> arguments, int64_t groups, int64_t bytes) {
  if (groups == 0) return;  // OpenCL 1.2 calls an empty launch an error
  State& state = this->state();
  if (*state.queue.failures != 0) {
    for (const Argument& argument : arguments) state.pool.require_sound(argument.bits);
    if (kernel.first_argument > 0) state.kernels.clear_homes(state.queue.caught_up());
  }
  if (logs(Topic::launch)) {
    log_line(formatted("launch {:.8} {}: {} groups of {}, {}", kernel.id, kernel.name, groups, kernel.group_size,
                       format_bytes(bytes)));
  }
  Courier& courier = *state.queue.courier;
  if (courier.is_on_duty() && launching::is_routine(kernel, groups) &&
      courier.post(kernel.shared_from_this(), arguments, groups)) {
    ++counters().launches;
    return;
  }
  if (courier.has_backlog()) state.pool.with_room("launch", bytes, [&] { state.queue.caught_up(); });
  if (!target_.gpu) state.queue.mailbox->note_command();
  launching::keep_pace(state);
  LaunchTimer timer(state.profiled, kernel.id, kernel.name, groups, bytes);
  cl_int status = launching::enqueue(state, kernel, arguments, groups, timer.event());
  if (is_shortage(status) || status == CL_OUT_OF_RESOURCES) {
    state.pool.trim();
    status = launching::enqueue(state, kernel, arguments, groups, timer.event());
  }
  if (status != CL_SUCCESS) launching::explain_refusal(state, kernel, status, bytes);
  kernel.proven.store(true, std::memory_order_relaxed);
  ++counters().launches;
  timer.enqueued();
}

KILN_INLINE void Context::launch_serial(Kernel& kernel, std::vector<Argument>& arguments, int64_t bytes) {
  Mailbox& mailbox = *state().queue.mailbox;
  const auto buffers = static_cast<size_t>(std::ranges::find(kernel.packed, true) - kernel.packed.begin());
  if (!logs(Topic::launch) && mailbox.post(kernel, arguments, buffers)) {
    ++counters().launches;
    return;
  }
  mailbox.open(kernel.shared_from_this(), arguments, buffers);
  try {
    launch(kernel, arguments, 1, bytes);
  } catch (...) {
    mailbox.withdraw();
    throw;
  }
}

KILN_INLINE void Context::copy(const Buffer& from, const Buffer& to, int64_t bytes) {
  if (bytes == 0 || from.handle == to.handle) return;  // OpenCL calls both an error
  State& state = this->state();
  state.pool.require_sound(from);
  launching::keep_pace(state);
  const std::string name = "(copy)";
  LaunchTimer timer(state.profiled, name, name, 0, 2 * bytes);
  const auto command = [&](cl_command_queue commands, cl_uint waits, const cl_event* after) {
    return clEnqueueCopyBuffer(commands, memory_of(from), memory_of(to), 0, 0, static_cast<size_t>(bytes), waits, after,
                               timer.event());
  };
  state.pool.with_room("copy", bytes, [&] {
    state.queue.caught_up();
    check(state.timing.enqueue(timer.event(), command), "clEnqueueCopyBuffer");
  });
  ++counters().copies;
  timer.enqueued();
}

}  // namespace kiln::detail
