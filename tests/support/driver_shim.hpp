// Stands between Kiln and the OpenCL loader: the program's own definitions of the entry points take precedence. It can
// fail any call, and counts the objects that are alive. For one source file of a test program only.
#pragma once

#include <dlfcn.h>

#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <runtime/opencl/driver.hpp>
#include <set>
#include <string>
#include <string_view>

namespace kiln::test {

struct Shim {
  /// The status to give in place of the driver's, or CL_SUCCESS to let the call through.
  std::function<cl_int(std::string_view call)> intercept;
  static constexpr cl_int swallow = 1;  // reports success, and does nothing

  /// Sees each launch first, and may refuse it in the same way.
  std::function<cl_int(cl_kernel kernel, size_t group_size)> inspect_launch;

  /// Gives the text that the driver gets in place of a program's.
  std::function<std::string(const std::string& text)> rewrite;

  std::map<cl_uint, std::string> stated;  // answers in place of the driver's, by the name of the query
  bool has_twins = false;                 // each platform lists its first device twice

  template <class T>
  void state(cl_uint name, const T& value) {
    stated[name].assign(reinterpret_cast<const char*>(&value), sizeof value);
  }

  bool answers(cl_uint name, void* value, size_t* needed) const {
    const auto found = stated.find(name);
    if (found == stated.end()) return false;
    if (needed != nullptr) *needed = found->second.size();
    if (value != nullptr) std::memcpy(value, found->second.data(), found->second.size());
    return true;
  }

  std::mutex mutex;
  std::multiset<const void*> buffers, programs, kernels, events;  // pinned buffers aside, which are kept for good

  cl_int verdict(std::string_view call) const { return intercept ? intercept(call) : CL_SUCCESS; }

  template <class Handle>
  Handle born(std::multiset<const void*>& alive, Handle handle) {
    const std::lock_guard lock(mutex);
    if (handle != nullptr) alive.insert(handle);
    return handle;
  }

  void gone(std::multiset<const void*>& alive, const void* handle) {
    const std::lock_guard lock(mutex);
    alive.extract(handle);
  }
};

inline Shim& shim() {
  static auto* const shim = new Shim;
  return *shim;
}

/// Intercepts the driver's calls until the end of the scope.
struct Interception {
  explicit Interception(std::function<cl_int(std::string_view)> intercept) { shim().intercept = std::move(intercept); }
  Interception(const Interception&) = delete;
  Interception& operator=(const Interception&) = delete;
  ~Interception() { shim().intercept = nullptr; }
};

template <auto entry>
auto* real(const char* name) {
  static auto* const function = reinterpret_cast<decltype(entry)>(dlsym(RTLD_NEXT, name));
  return function;
}

template <auto entry, class... Arguments>
cl_int pass(const char* name, Arguments... arguments) {
  const cl_int status = shim().verdict(name);
  if (status == Shim::swallow) return CL_SUCCESS;
  return status != CL_SUCCESS ? status : real<entry>(name)(arguments...);
}

/// For a call whose last parameter receives an event.
template <auto entry, class... Arguments>
cl_int pass_command(const char* name, cl_event* event, Arguments... arguments) {
  const cl_int status = pass<entry>(name, arguments..., event);
  if (status == CL_SUCCESS && event != nullptr) shim().born(shim().events, *event);
  return status;
}

/// For a call whose last parameter receives the status.
template <auto entry, class... Arguments>
auto pass_maker(const char* name, cl_int* status, Arguments... arguments) {
  const cl_int given = shim().verdict(name);
  if (given == CL_SUCCESS) return real<entry>(name)(arguments..., status);
  if (status != nullptr) *status = given;
  return decltype(entry(arguments..., status)){};
}

}  // namespace kiln::test

// NOLINTBEGIN(misc-definitions-in-headers, readability-inconsistent-declaration-parameter-name,
// bugprone-macro-parentheses)
#define PASS(entry, ...) kiln::test::pass<entry>(#entry, __VA_ARGS__)
#define PASS_COMMAND(entry, ...) kiln::test::pass_command<entry>(#entry, event, __VA_ARGS__)
#define PASS_MAKER(entry, ...) kiln::test::pass_maker<entry>(#entry, status, __VA_ARGS__)
#define ANSWER(entry, ...) \
  (kiln::test::shim().answers(name, value, needed) ? CL_SUCCESS : PASS(entry, __VA_ARGS__, name, size, value, needed))
#define RELEASE(entry, Handle, alive)                          \
  cl_int entry(Handle handle) {                                \
    kiln::test::shim().gone(kiln::test::shim().alive, handle); \
    return kiln::test::real<entry>(#entry)(handle);            \
  }
#define BORN(alive, made) kiln::test::shim().born(kiln::test::shim().alive, made)

RELEASE(clReleaseMemObject, cl_mem, buffers)
RELEASE(clReleaseProgram, cl_program, programs)
RELEASE(clReleaseKernel, cl_kernel, kernels)
RELEASE(clReleaseEvent, cl_event, events)

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint count, cl_device_id* ids, cl_uint* found) {
  const cl_int status = PASS(clGetDeviceIDs, platform, type, count, ids, found);
  if (status != CL_SUCCESS || !kiln::test::shim().has_twins) return status;
  if (found != nullptr) *found = 2;
  if (count > 1) ids[1] = ids[0];
  return status;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t size, void* value, size_t* needed) {
  return ANSWER(clGetPlatformInfo, platform);
}
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value, size_t* needed) {
  return ANSWER(clGetDeviceInfo, device);
}
cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t size,
                                void* value, size_t* needed) {
  return ANSWER(clGetKernelWorkGroupInfo, kernel, device);
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count, const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* data, cl_int* status) {
  return PASS_MAKER(clCreateContext, properties, count, devices, notify, data);
}
cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int* status) {
  return PASS_MAKER(clCreateCommandQueue, context, device, properties);
}
cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host, cl_int* status) {
  return BORN(buffers, PASS_MAKER(clCreateBuffer, context, flags, size, host));
}
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts, const size_t* sizes,
                                     cl_int* status) {
  const auto& rewrite = kiln::test::shim().rewrite;
  if (!rewrite) return BORN(programs, PASS_MAKER(clCreateProgramWithSource, context, count, texts, sizes));
  const std::string text = rewrite({texts[0], sizes[0]});  // Kiln gives one
  const char* start = text.c_str();
  return BORN(programs, PASS_MAKER(clCreateProgramWithSource, context, 1U, &start, nullptr));
}
cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id* devices,
                                     const size_t* sizes, const unsigned char** binaries, cl_int* each,
                                     cl_int* status) {
  return BORN(programs, PASS_MAKER(clCreateProgramWithBinary, context, count, devices, sizes, binaries, each));
}
cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* status) {
  return BORN(kernels, PASS_MAKER(clCreateKernel, program, name));
}
void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, cl_map_flags flags, size_t offset,
                         size_t size, cl_uint count, const cl_event* after, cl_event* event, cl_int* status) {
  kiln::test::shim().gone(kiln::test::shim().buffers, memory);  // only pinned ones are mapped
  return PASS_MAKER(clEnqueueMapBuffer, queue, memory, blocks, flags, offset, size, count, after, event);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                      void (*notify)(cl_program, void*), void* data) {
  return PASS(clBuildProgram, program, count, devices, options, notify, data);
}
cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info name, size_t size,
                             void* value, size_t* needed) {
  return ANSWER(clGetProgramBuildInfo, program, device);
}
cl_int clGetProgramInfo(cl_program program, cl_program_info name, size_t size, void* value, size_t* needed) {
  return PASS(clGetProgramInfo, program, name, size, value, needed);
}
cl_int clGetEventInfo(cl_event event, cl_event_info name, size_t size, void* value, size_t* needed) {
  return PASS(clGetEventInfo, event, name, size, value, needed);
}
cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void* value, size_t* needed) {
  return PASS(clGetEventProfilingInfo, event, name, size, value, needed);
}
cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  return PASS(clSetKernelArg, kernel, index, size, value);
}
cl_int clFlush(cl_command_queue queue) { return PASS(clFlush, queue); }
cl_int clFinish(cl_command_queue queue) { return PASS(clFinish, queue); }
cl_int clWaitForEvents(cl_uint count, const cl_event* events) { return PASS(clWaitForEvents, count, events); }

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset,
                              const size_t* items, const size_t* group, cl_uint count, const cl_event* after,
                              cl_event* event) {
  const auto& inspect = kiln::test::shim().inspect_launch;
  if (const cl_int status = inspect ? inspect(kernel, *group) : CL_SUCCESS; status != CL_SUCCESS) return status;
  return PASS_COMMAND(clEnqueueNDRangeKernel, queue, kernel, rank, offset, items, group, count, after);
}
cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset, size_t size,
                           void* host, cl_uint count, const cl_event* after, cl_event* event) {
  return PASS_COMMAND(clEnqueueReadBuffer, queue, memory, blocks, offset, size, host, count, after);
}
cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset, size_t size,
                            const void* host, cl_uint count, const cl_event* after, cl_event* event) {
  return PASS_COMMAND(clEnqueueWriteBuffer, queue, memory, blocks, offset, size, host, count, after);
}
cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                           size_t size, cl_uint count, const cl_event* after, cl_event* event) {
  return PASS_COMMAND(clEnqueueCopyBuffer, queue, from, to, from_offset, to_offset, size, count, after);
}
cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem memory, const void* pattern, size_t pattern_size,
                           size_t offset, size_t size, cl_uint count, const cl_event* after, cl_event* event) {
  return PASS_COMMAND(clEnqueueFillBuffer, queue, memory, pattern, pattern_size, offset, size, count, after);
}
cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint count, const cl_event* after, cl_event* event) {
  return PASS_COMMAND(clEnqueueMarkerWithWaitList, queue, count, after);
}
cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, cl_uint count, const cl_event* after, cl_event* event) {
  return PASS_COMMAND(clEnqueueBarrierWithWaitList, queue, count, after);
}
// NOLINTEND(misc-definitions-in-headers, readability-inconsistent-declaration-parameter-name,
// bugprone-macro-parentheses)
