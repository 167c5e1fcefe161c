#pragma once

#include <map>
#include <mutex>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../opencl/discovery.hpp"
#include "../profile/on_compile.hpp"
#include "../settings/settings.hpp"
#include "context_state.hpp"
#include "foreign.hpp"
#include "shutdown.hpp"

namespace kiln::detail {
namespace foreign {

struct Borrowed : Buffer {
  Borrowed(cl_mem memory, int64_t size, bool readable) {
    check(clRetainMemObject(memory), "clRetainMemObject");
    handle = memory;
    bytes = size;
    foreign = true;
    host_may_read = readable;
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    if (!exiting()) Release()(memory_of(*this));  // a global array may outlive the driver
  }
};

/// -1 for one that devices() does not list, such as a sub-device.
inline int index_of(cl_device_id id) {
  for (const Device device : devices()) {
    if (device.record().id == id) return device.info().index;
  }
  return -1;
}

inline Queue retained(cl_command_queue commands, cl_device_id device) {
  const auto context = query<cl_context>(clGetCommandQueueInfo, commands, CL_QUEUE_CONTEXT);
  Queue queue{device, nullptr, nullptr};
  check(clRetainContext(context), "clRetainContext");
  queue.context.reset(context);
  check(clRetainCommandQueue(commands), "clRetainCommandQueue");
  queue.commands.reset(commands);
  return queue;
}

/// One for each queue, since opening a device waits for its probes behind all that the queue holds.
inline std::mutex& adopting(cl_command_queue commands) {
  static auto* const finding = new std::mutex;
  static auto* const by_queue = new std::map<cl_command_queue, std::mutex>;
  const std::lock_guard lock(*finding);
  return (*by_queue)[commands];
}

}  // namespace foreign

KILN_INLINE const Queue& shared_queue(const Context& context) {
  const Queue& queue = context.state().queue;
  queue.mailbox->dismiss();
  check(queue.courier->dismiss(), "an earlier launch");
  return queue;
}

KILN_INLINE Device adopt_queue(cl_command_queue commands) {
  if (commands == nullptr) throw DeviceError("opencl::adopt: the queue is null.");
  std::unique_lock lock(foreign::adopting(commands), std::defer_lock);
  if (!in_compile_callback()) lock.lock();  // which may be told of a probe, under this lock
  for (const Context* open : open_contexts()) {
    if (open->state().queue.commands.get() == commands) return device_of(*open);
  }
  if (!lock) throw Error("on_compile: the callback cannot adopt a queue whose device is not open yet.");
  const auto properties = query<cl_command_queue_properties>(clGetCommandQueueInfo, commands, CL_QUEUE_PROPERTIES);
  if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    throw DeviceError(
        "opencl::adopt: the queue runs commands out of order, and Kiln relies on their order. Create one without "
        "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE.");
  }
  const auto id = query<cl_device_id>(clGetCommandQueueInfo, commands, CL_QUEUE_DEVICE);
  const DeviceInfo info = describe_device(id, foreign::index_of(id));
  if (const std::string_view lack = lack_of(id); !lack.empty()) {
    throw DeviceError(formatted("opencl::adopt: {} cannot run Kiln's kernels: it {}.", info.name, lack));
  }
  const Device adopted = open_further(info, foreign::retained(commands, id), target_narrowing());
  shared_queue(context_of(adopted));
  return adopted;
}

KILN_INLINE BufferRef borrow(Context& context, cl_mem memory, const Shape& shape, DType dtype) {
  const auto require = [](bool holds, std::string_view complaint) {
    if (!holds) throw DeviceError(formatted("opencl::wrap: the cl_mem {}.", complaint));
  };
  require(memory != nullptr, "is null");
  require(query<cl_mem_object_type>(clGetMemObjectInfo, memory, CL_MEM_TYPE) == CL_MEM_OBJECT_BUFFER,
          "is not a buffer. Copy an image into one with clEnqueueCopyImageToBuffer");
  require(query<cl_context>(clGetMemObjectInfo, memory, CL_MEM_CONTEXT) == shared_queue(context).context.get(),
          "belongs to another cl_context than the device. Use the device that opencl::adopt() gives for a queue of its "
          "context");
  const auto flags = query<cl_mem_flags>(clGetMemObjectInfo, memory, CL_MEM_FLAGS);
  require((flags & CL_MEM_WRITE_ONLY) == 0, "is CL_MEM_WRITE_ONLY, so no kernel may read it");
  const auto host = reinterpret_cast<uintptr_t>(query<void*>(clGetMemObjectInfo, memory, CL_MEM_HOST_PTR));
  const auto alignment = static_cast<uintptr_t>(context.target().vector_bytes);
  if (host % alignment != 0) require(false, formatted("uses host memory that is not aligned to {} bytes", alignment));

  const auto size = static_cast<int64_t>(query<size_t>(clGetMemObjectInfo, memory, CL_MEM_SIZE));
  if (shape.elements() > size / size_of(dtype)) {
    throw ShapeError(formatted("opencl::wrap: the shape {} has {} elements, but the cl_mem's {} bytes hold {} of {}.",
                               shape, shape.elements(), size, size / size_of(dtype), dtype));
  }
  const bool readable = (flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_WRITE_ONLY)) == 0;
  return std::make_shared<foreign::Borrowed>(memory, shape.elements() * size_of(dtype), readable);
}

}  // namespace kiln::detail
