// The parts of a Context, apart from context.hpp because they need the OpenCL headers.
#pragma once

#include <atomic>
#include <future>
#include <mutex>

#include "../opencl/program.hpp"
#include "../opencl/timing_queue.hpp"
#include "../profile/recorder.hpp"
#include "context.hpp"
#include "device.hpp"
#include "fault_log.hpp"
#include "kernel_cache.hpp"
#include "memory_pool.hpp"
#include "pocl_gate.hpp"
#include "staging.hpp"

namespace kiln::detail {

struct Context::State {
  KILN_INLINE State(Device device, Queue opened, std::string_view narrowing);

  const Device device;
  const bool gated = is_pocl(device.info().platform);  // see pocl_gate.hpp
  const Queue queue;
  const bool understates_groups;  // NVIDIA states 256 work-items for kernels that run with 1024
  const ProgramBuilder builder;
  const std::shared_future<void> waking;  // see wake_compiler()
  const Target target;
  const ProfiledDevice profiled;
  MemoryPool pool;
  Staging staging;
  KernelCache kernels;
  FaultLog faults;
  TimingQueue timing{queue};

  std::atomic<uint64_t> launches = 0;
  std::mutex pacing;          // over the next
  Owned<cl_event> milestone;  // see keep_pace()
};

inline cl_mem memory_of(const Buffer& buffer) { return static_cast<cl_mem>(buffer.handle); }

/// Lets the queue's courier take launches.
KILN_INLINE void employ_courier(Context::State& state);

/// Makes the context of `record`.
KILN_INLINE void open_context(DeviceRecord& record, Queue queue, std::string_view narrowing);

/// Opens a device that devices() does not list, on hardware that it does.
KILN_INLINE Device open_further(const DeviceInfo& info, Queue queue, std::string_view narrowing);

/// Every open context.
KILN_INLINE std::vector<Context*> open_contexts();

}  // namespace kiln::detail
