// The OpenCL 1.2 C API, with owning handles and errors that throw.
#pragma once

// Where no program's own code is compiled with this, a call that is newer than 1.2 does not build.
#if defined(KILN_COMPILED) && !defined(CL_TARGET_OPENCL_VERSION)
#define CL_TARGET_OPENCL_VERSION 120
#endif

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "../../compiler/base/linkage.hpp"
#include "api.hpp"
#include "courier.hpp"
#include "mailbox.hpp"

namespace kiln::detail {

/// How many buffers were given back to a driver, which may then use their handles for new ones.
inline constinit std::atomic<uint64_t> buffers_released = 0;

struct Release {
  void operator()(cl_context context) const { clReleaseContext(context); }
  void operator()(cl_command_queue queue) const { clReleaseCommandQueue(queue); }
  void operator()(cl_mem memory) const { ++buffers_released, clReleaseMemObject(memory); }
  void operator()(cl_program program) const { clReleaseProgram(program); }
  void operator()(cl_kernel kernel) const { clReleaseKernel(kernel); }
  void operator()(cl_event event) const { clReleaseEvent(event); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Such as "CL_OUT_OF_RESOURCES (-5)".
KILN_INLINE std::string status_name(cl_int status);

inline bool is_shortage(cl_int status) {
  return status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
}

/// Throws OutOfMemory or DeviceError, naming the call.
[[noreturn]] KILN_INLINE void throw_status(cl_int status, std::string_view call);

inline void check(cl_int status, const char* call) {
  if (status != CL_SUCCESS) throw_status(status, call);
}

/// Calls a function of the clCreate family, whose last parameter receives the status.
template <class Function, class... Arguments>
auto create(const char* call, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owned<decltype(function(arguments..., &status))> made(function(arguments..., &status));
  check(status, call);
  return made;
}

/// Calls a function of the clGetInfo family for a value of fixed size.
template <class T, class Function, class... Arguments>
T query(Function function, Arguments... arguments) {
  T value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may be a handle, which is a pointer
  check(function(arguments..., sizeof(T), &value, nullptr), "a query");
  return value;
}

/// The same for text, without the blanks and NULs that drivers pad it with.
template <class Function, class... Arguments>
std::string query_text(Function function, Arguments... arguments) {
  size_t size = 0;
  check(function(arguments..., 0, nullptr, &size), "a query");
  std::string text(size, '\0');
  if (size > 0) check(function(arguments..., size, text.data(), nullptr), "a query");
  constexpr std::string_view padding(" \n\0", 3);
  text.erase(text.find_last_not_of(padding) + 1);
  return text.erase(0, text.find_first_not_of(padding));
}

/// A device, a context on it, and the in-order queue that takes all of Kiln's work there.
struct Queue {
  cl_device_id device = nullptr;
  Owned<cl_context> context;
  Owned<cl_command_queue> commands;
  bool times_aside = false;  // it has no profiling, and a TimingQueue stands in
  std::unique_ptr<std::atomic<int>> failures = std::make_unique<std::atomic<int>>(0);  // see check_wait()
  std::unique_ptr<Courier> courier = std::make_unique<Courier>();
  std::unique_ptr<Mailbox> mailbox = std::make_unique<Mailbox>();

  /// The queue, for a command that must come after all launches so far.
  cl_command_queue caught_up() const {
    mailbox->note_command();
    check(courier->catch_up(), "an earlier launch");
    return commands.get();
  }
};

/// For a call that waits. Its error may be that of any command before it, so no result so far can be trusted.
/// That is a DeviceError whatever the status, since OutOfMemory promises that nothing is lost.
KILN_INLINE void check_wait(const Queue& queue, cl_int status, const char* call);

/// Waits, and leaves an error to the next use of an array.
inline void finish_quietly(const Queue& queue) {
  queue.courier->note_wait();
  static_cast<void>(queue.courier->catch_up());  // what is refused stays in the backlog
  if (clFinish(queue.commands.get()) != CL_SUCCESS) ++*queue.failures;
}

inline void wait_for_all(const Queue& queue) { check_wait(queue, clFinish(queue.caught_up()), "clFinish"); }
inline void wait_for(const Queue& queue, cl_event event) {
  check_wait(queue, clWaitForEvents(1, &event), "clWaitForEvents");
}

KILN_INLINE Queue open_queue(cl_device_id device);
KILN_INLINE Queue open_queue(cl_device_id device, Owned<cl_context> context);
KILN_INLINE Owned<cl_command_queue> create_commands(cl_context context, cl_device_id device,
                                                    cl_command_queue_properties properties = 0);

/// An event that completes with all that is enqueued so far, which is sent on its way.
KILN_INLINE Owned<cl_event> mark(const Queue& queue);
KILN_INLINE bool has_ended(cl_event event);

}  // namespace kiln::detail
