#pragma once

#include <array>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "discovery.hpp"
#include "driver.hpp"

namespace kiln::detail {

KILN_INLINE std::string status_name(cl_int status) {
#define KILN_STATUS(name) \
  case name: return formatted(#name " ({})", status)
  switch (status) {
    KILN_STATUS(CL_DEVICE_NOT_AVAILABLE);
    KILN_STATUS(CL_COMPILER_NOT_AVAILABLE);
    KILN_STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    KILN_STATUS(CL_OUT_OF_RESOURCES);
    KILN_STATUS(CL_OUT_OF_HOST_MEMORY);
    KILN_STATUS(CL_BUILD_PROGRAM_FAILURE);
    KILN_STATUS(CL_MAP_FAILURE);
    KILN_STATUS(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    KILN_STATUS(CL_INVALID_VALUE);
    KILN_STATUS(CL_INVALID_DEVICE);
    KILN_STATUS(CL_INVALID_CONTEXT);
    KILN_STATUS(CL_INVALID_COMMAND_QUEUE);
    KILN_STATUS(CL_INVALID_MEM_OBJECT);
    KILN_STATUS(CL_INVALID_BINARY);
    KILN_STATUS(CL_INVALID_BUILD_OPTIONS);
    KILN_STATUS(CL_INVALID_KERNEL_NAME);
    KILN_STATUS(CL_INVALID_ARG_INDEX);
    KILN_STATUS(CL_INVALID_ARG_VALUE);
    KILN_STATUS(CL_INVALID_ARG_SIZE);
    KILN_STATUS(CL_INVALID_KERNEL_ARGS);
    KILN_STATUS(CL_INVALID_WORK_GROUP_SIZE);
    KILN_STATUS(CL_INVALID_WORK_ITEM_SIZE);
    KILN_STATUS(CL_INVALID_OPERATION);
    KILN_STATUS(CL_INVALID_BUFFER_SIZE);
    KILN_STATUS(CL_INVALID_GLOBAL_WORK_SIZE);
    default: return formatted("error {}", status);
  }
#undef KILN_STATUS
}

KILN_INLINE void throw_status(cl_int status, std::string_view call) {
  const std::string message = formatted("the OpenCL driver answered {} with {}", call, status_name(status));
  if (is_shortage(status)) throw OutOfMemory(message);
  throw DeviceError(message);
}

KILN_INLINE void check_wait(const Queue& queue, cl_int status, const char* call) {
  if (status == CL_SUCCESS) return;
  ++*queue.failures;
  throw DeviceError(formatted("the device failed while running: {} ended with {}. The arrays that it held are lost.",
                              call, status_name(status)));
}

KILN_INLINE Queue open_queue(cl_device_id device) {
  const auto platform = query<cl_platform_id>(clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
  const std::array<cl_context_properties, 3> properties{CL_CONTEXT_PLATFORM,
                                                        reinterpret_cast<cl_context_properties>(platform), 0};
  return open_queue(device,
                    create("clCreateContext", clCreateContext, properties.data(), 1U, &device, nullptr, nullptr));
}

// NVIDIA's driver times only the commands that have an event, and a CPU's just reads its clock. There a detour would
// save nothing, and distort the profile.
KILN_INLINE Queue open_queue(cl_device_id device, Owned<cl_context> context) {
  const bool on_cpu = (query<cl_device_type>(clGetDeviceInfo, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
  const bool times_aside = !on_cpu && compute_capability(device) == 0;
  auto commands = create_commands(context.get(), device, times_aside ? 0 : CL_QUEUE_PROFILING_ENABLE);
  return {device, std::move(context), std::move(commands), times_aside};
}

// OpenCL 2 deprecates this call, but a 1.2 driver has no other.
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#elif defined(_MSC_VER)
#pragma warning(push)
#pragma warning(disable : 4996)
#endif
KILN_INLINE Owned<cl_command_queue> create_commands(cl_context context, cl_device_id device,
                                                    cl_command_queue_properties properties) {
  return create("clCreateCommandQueue", clCreateCommandQueue, context, device, properties);
}
#ifdef __GNUC__
#pragma GCC diagnostic pop
#elif defined(_MSC_VER)
#pragma warning(pop)
#endif

KILN_INLINE Owned<cl_event> mark(const Queue& queue) {
  cl_event event = nullptr;
  check(clEnqueueMarkerWithWaitList(queue.commands.get(), 0, nullptr, &event), "clEnqueueMarkerWithWaitList");
  Owned<cl_event> marker(event);
  check(clFlush(queue.commands.get()), "clFlush");
  return marker;
}

KILN_INLINE bool has_ended(cl_event event) {
  return query<cl_int>(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS) <= CL_COMPLETE;  // errors are negative
}

}  // namespace kiln::detail
