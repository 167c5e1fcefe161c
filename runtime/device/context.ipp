#pragma once

#include <algorithm>
#include <thread>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../host/fork.hpp"
#include "../opencl/discovery.hpp"
#include "../opencl/open_queues.hpp"
#include "../profile/counters.hpp"
#include "../profile/recorder.hpp"
#include "../settings/settings.hpp"
#include "context.hpp"
#include "context_state.hpp"
#include "fast_paths.hpp"
#include "shutdown.hpp"

namespace kiln::detail {
namespace context {

struct Registry {
  std::mutex mutex;
  std::vector<Context*> contexts;
};

inline Registry& registry() {
  static auto* const registry = new Registry;
  return *registry;
}

inline void wait(const Context::State& state) {
  const StageTimer timer(Stage::wait);
  wait_for_all(state.queue);
}

}  // namespace context

KILN_INLINE Context::State::State(Device device, Queue opened, std::string_view narrowing)
    : device(device),
      queue(std::move(opened)),
      understates_groups(compute_capability(queue.device) != 0),
      builder(queue),
      waking(wake_compiler(queue, builder, device.info())),
      target(probed_target(queue, device.info(), narrowing)),
      profiled{device.name(), target.gpu},
      pool(queue, device.info()),
      staging(queue, device.info().kind == DeviceKind::cpu),
      kernels(builder, device.info(),
              is_pocl(device.info().platform) ? KernelCache::Kept::recipes : KernelCache::Kept::binaries),
      faults(queue, staging) {}

KILN_INLINE void open_context(DeviceRecord& record, Queue queue, std::string_view narrowing) {
  auto state = std::make_unique<Context::State>(Device(record), std::move(queue), narrowing);
  profile_if_asked();
  // A CPU's kernels need the cores themselves.
  const bool spare_core = state->device.is_gpu() && !state->gated && std::thread::hardware_concurrency() >= 4;
  if (spare_core) employ_courier(*state);
  if (state->gated && !state->device.is_gpu() && !state->target.gpu)
    state->queue.mailbox->employ(state->queue.context.get());
  const Target& target = state->target;
  auto* opened = new Context(record, target, state.release());
  settle_before_exit();
  add_open_queue(opened->state().queue);
  const std::lock_guard lock(context::registry().mutex);
  context::registry().contexts.push_back(opened);
  record.context = opened;
}

KILN_INLINE Device open_further(const DeviceInfo& info, Queue queue, std::string_view narrowing) {
  std::unique_ptr<DeviceRecord> record(new DeviceRecord{queue.device, info});
  open_context(*record, std::move(queue), narrowing);
  return Device(*record.release());
}

KILN_INLINE std::vector<Context*> open_contexts() {
  refuse_if_forked();
  const std::lock_guard lock(context::registry().mutex);
  return context::registry().contexts;
}

KILN_INLINE Context::State& Context::state() const {
  if (state_ == nullptr) throw DeviceError("a device on paper takes plans, but cannot run them or hold values.");
  return *state_;
}

KILN_INLINE const std::string& Context::name() const { return record_.info.name; }

KILN_INLINE BufferRef Context::allocate(int64_t bytes) {
  return state_ != nullptr ? state_->pool.allocate(bytes) : std::make_shared<Buffer>(Buffer{.bytes = bytes});
}

KILN_INLINE void Context::upload(std::span<const std::byte> data, const Buffer& to, int64_t offset) {
  if (state_ == nullptr) return;
  const StageTimer timer(Stage::upload, std::ssize(data));
  state_->pool.with_room("upload", to.bytes,
                         [&] { state_->staging.write(memory_of(to), data, static_cast<size_t>(offset)); });
}

KILN_INLINE void Context::download(const Buffer& from, int64_t offset, std::span<std::byte> to) {
  if (!from.host_may_read) {
    const BufferRef readable = allocate(offset + std::ssize(to));
    copy(from, *readable, readable->bytes);
    return download(*readable, offset, to);
  }
  const StageTimer timer(Stage::download, std::ssize(to));
  State& state = this->state();
  state.queue.courier->note_wait();
  if (is_suspect(from)) state.faults.request();
  if (profiling()) context::wait(state);  // tells the wait for the kernels from the copy
  state.pool.with_room("read", std::ssize(to),
                       [&] { state.staging.read(memory_of(from), static_cast<size_t>(offset), to); });
  state.pool.require_sound(from);
  state.faults.require_unspoilt(from);
}

KILN_INLINE std::vector<std::shared_ptr<Kernel>> Context::kernels(std::span<const KernelSource> sources) {
  settle_before_exit();
  try {
    return state().kernels.get(sources);
  } catch (const OutOfMemory&) {  // on a CPU, spare buffers take the compiler's memory
    state().pool.trim();
    return state().kernels.get(sources);
  }
}

KILN_INLINE std::pair<std::shared_ptr<Kernel>, Argument> Context::with_table(const Kernel& kernel,
                                                                             std::span<const uint64_t> table) {
  auto own = std::make_shared<Kernel>();
  own->id = kernel.id, own->name = kernel.name, own->function = kernel.function;
  own->group_size = kernel.group_size, own->packed = kernel.packed;
  own->program = kernel.program;
  own->handle = create("clCreateKernel", clCreateKernel, kernel.program.get(), kernel.function.c_str());
  const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
  own->table = create("clCreateBuffer", clCreateBuffer, state().queue.context.get(), flags, table.size_bytes(),
                      const_cast<uint64_t*>(table.data()));
  const Argument argument{reinterpret_cast<uintptr_t>(own->table.get()), sizeof(cl_mem)};
  return {std::move(own), argument};
}

KILN_INLINE int Context::largest_group(const Kernel& kernel) const {
  if (state().understates_groups) return target_.max_group_size;
  return static_cast<int>(
      std::clamp<size_t>(largest_group_of(kernel.handle.get(), record_.id), 1, target_.max_group_size));
}

KILN_INLINE void Context::finish() {
  state().queue.courier->note_wait();
  state().faults.request();
  context::wait(state());
  state().faults.require_no_news();
}

KILN_INLINE void finish_all_contexts() {
  for (Context* context : open_contexts()) context->finish();
}

KILN_INLINE int64_t bytes_in_use() { return counters().bytes_in_use; }

}  // namespace kiln::detail
