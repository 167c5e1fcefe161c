// An OpenCL driver that builds and computes nothing, so that programs show their kernels for a device that is absent.
// It poses as the device that STANDIN_DEVICE names, and appends what it is asked to build and launch to the file
// STANDIN_LOG.
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "contents.hpp"
#include "devices.hpp"
#include "objects.hpp"

namespace standin {
namespace {

[[noreturn]] void give_up(const char* cause) {
  std::fprintf(stderr, "the stand-in driver: %s\n", cause);
  std::abort();
}

const Model& model() {
  static const Model* const chosen = [] {
    const char* key = std::getenv("STANDIN_DEVICE");
    const auto* found = std::ranges::find(models, key != nullptr ? key : "", &Model::key);
    if (found == models.end()) give_up("STANDIN_DEVICE is none of cpu, gpu, large and h100");
    return found;
  }();
  return *chosen;
}

/// Three fields that each end in a null, in one write, since a program's children share the file.
void record(const std::string& event, const std::string& first, const std::string& second) {
  static const char* const path = std::getenv("STANDIN_LOG");
  static const int file = path != nullptr ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
  const std::string entry = event + '\0' + first + '\0' + second + '\0';
  if (write(file, entry.data(), entry.size()) != std::ssize(entry)) give_up("cannot write to the file STANDIN_LOG");
}

template <class Handle>
cl_int list_one(Handle* handles, cl_uint* count) {
  if (handles != nullptr) *handles = the<Handle>();
  if (count != nullptr) *count = 1;
  return CL_SUCCESS;
}

cl_int list_platforms(cl_uint, cl_platform_id* platforms, cl_uint* count) { return list_one(platforms, count); }

cl_int list_devices(cl_platform_id, cl_device_type type, cl_uint, cl_device_id* devices, cl_uint* count) {
  return (type & (model().type | CL_DEVICE_TYPE_DEFAULT)) != 0 ? list_one(devices, count) : CL_DEVICE_NOT_FOUND;
}

cl_int platform_info(cl_platform_id, cl_platform_info name, size_t room, void* value, size_t* needed) {
  const Reply reply{room, value, needed};
  switch (name) {
    case CL_PLATFORM_NAME: return reply.text(model().platform);
    case CL_PLATFORM_VERSION: return reply.text("OpenCL 1.2");
    case CL_PLATFORM_EXTENSIONS: return reply.text("cl_khr_icd");
    case CL_PLATFORM_ICD_SUFFIX_KHR: return reply.text("standin");
    default: return CL_INVALID_VALUE;
  }
}

cl_int device_info(cl_device_id, cl_device_info name, size_t room, void* value, size_t* needed) {
  const Reply reply{room, value, needed};
  const Model& device = model();
  switch (name) {
    case CL_DEVICE_NAME: return reply.text(device.name);
    case CL_DEVICE_VERSION: return reply.text("OpenCL 1.2");
    case CL_DRIVER_VERSION: return reply.text("stand-in");
    case CL_DEVICE_PROFILE: return reply.text("FULL_PROFILE");
    case CL_DEVICE_EXTENSIONS:
      if (device.key == "large") return reply.text("cl_khr_fp64 cl_khr_subgroups");
      return reply.text(device.capability > 0 ? "cl_khr_fp64 cl_nv_device_attribute_query" : "cl_khr_fp64");
    case CL_DEVICE_PLATFORM: return reply(the<cl_platform_id>());
    case CL_DEVICE_TYPE: return reply(device.type);
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_COMPILER_AVAILABLE:
    case CL_DEVICE_ENDIAN_LITTLE: return reply(cl_bool{CL_TRUE});
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return reply(cl_bool{device.type == CL_DEVICE_TYPE_CPU});
    case CL_DEVICE_SINGLE_FP_CONFIG: return reply(cl_device_fp_config{CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT | CL_FP_FMA});
    case CL_DEVICE_DOUBLE_FP_CONFIG: return reply(cl_device_fp_config{CL_FP_FMA});
    case CL_DEVICE_MAX_COMPUTE_UNITS: return reply(device.units);
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT: return reply(device.float_lanes);
    case CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS: return reply(cl_uint{3});
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return reply(std::array{device.group_size, device.group_size, size_t{64}});
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return reply(device.group_size);
    case CL_DEVICE_MAX_PARAMETER_SIZE: return reply(device.argument_bytes);
    case CL_DEVICE_LOCAL_MEM_SIZE: return reply(device.local_kib << 10);
    case CL_DEVICE_GLOBAL_MEM_SIZE: return reply(device.memory_gib << 30);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return reply((device.memory_gib << 30) / 4);
    case CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: return reply(device.capability / 10);
    case CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV: return reply(device.capability % 10);
    default: return CL_INVALID_VALUE;
  }
}

cl_command_queue create_queue(cl_context context, cl_device_id, cl_command_queue_properties properties,
                              cl_int* status) {
  return made<cl_command_queue>(new Queue{{}, context, properties}, status);
}

cl_int queue_info(cl_command_queue queue, cl_command_queue_info name, size_t room, void* value, size_t* needed) {
  const Reply reply{room, value, needed};
  switch (name) {
    case CL_QUEUE_CONTEXT: return reply(as<Queue>(queue).context);
    case CL_QUEUE_DEVICE: return reply(the<cl_device_id>());
    case CL_QUEUE_PROPERTIES: return reply(as<Queue>(queue).properties);
    default: return CL_INVALID_VALUE;
  }
}

/// Every command has ended by the time that it is enqueued.
cl_int done(cl_event* event) {
  if (event != nullptr) *event = the<cl_event>();
  return CL_SUCCESS;
}

/// For a command whose last parameter receives its event.
template <class... Parameters>
cl_int skip(Parameters... parameters) {
  return done(std::get<sizeof...(Parameters) - 1>(std::tie(parameters...)));
}

cl_int event_info(cl_event, cl_event_info name, size_t room, void* value, size_t* needed) {
  return name == CL_EVENT_COMMAND_EXECUTION_STATUS ? Reply{room, value, needed}(cl_int{CL_COMPLETE}) : CL_INVALID_VALUE;
}

cl_int event_time(cl_event, cl_profiling_info name, size_t room, void* value, size_t* needed) {
  return Reply{room, value, needed}(cl_ulong{name == CL_PROFILING_COMMAND_END ? 2000U : 1000U});
}

cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void* host, cl_int* status) {
  return made<cl_mem>(new Buffer{{}, context, flags, size, (flags & CL_MEM_USE_HOST_PTR) != 0 ? host : nullptr, {}},
                      status);
}

cl_int buffer_info(cl_mem memory, cl_mem_info name, size_t room, void* value, size_t* needed) {
  const Reply reply{room, value, needed};
  const Buffer& buffer = as<Buffer>(memory);
  switch (name) {
    case CL_MEM_TYPE: return reply(cl_mem_object_type{CL_MEM_OBJECT_BUFFER});
    case CL_MEM_CONTEXT: return reply(buffer.context);
    case CL_MEM_FLAGS: return reply(buffer.flags);
    case CL_MEM_SIZE: return reply(buffer.size);
    case CL_MEM_HOST_PTR: return reply(buffer.host);
    default: return CL_INVALID_VALUE;
  }
}

void* map_buffer(cl_command_queue, cl_mem memory, cl_bool blocks, cl_map_flags, size_t offset, size_t, cl_uint,
                 const cl_event*, cl_event* event, cl_int* status) {
  if (blocks == CL_FALSE) return nullptr;  // Kiln would only ask for huge pages, and no memory is behind this buffer
  auto& buffer = as<Buffer>(memory);
  buffer.mapped.resize(buffer.size);
  if (status != nullptr) *status = CL_SUCCESS;
  done(event);
  return buffer.mapped.data() + offset;
}

cl_int release_buffer(cl_mem memory) {
  if (as<Buffer>(memory).references == 1) contents().forget(memory);
  return release<Buffer>(memory);
}

cl_int read_buffer(cl_command_queue, cl_mem memory, cl_bool, size_t offset, size_t size, void* host, cl_uint,
                   const cl_event*, cl_event* event) {
  contents().read(memory, offset, size, host);
  return done(event);
}

cl_int write_buffer(cl_command_queue, cl_mem memory, cl_bool, size_t offset, size_t size, const void* host, cl_uint,
                    const cl_event*, cl_event* event) {
  contents().write(memory, offset, size, host);
  return done(event);
}

cl_int copy_buffer(cl_command_queue, cl_mem, cl_mem to, size_t, size_t, size_t, cl_uint, const cl_event*,
                   cl_event* event) {
  contents().forget(to);
  return done(event);
}

cl_program create_program(cl_context, cl_uint count, const char** texts, const size_t* sizes, cl_int* status) {
  auto* program = new Program;
  for (cl_uint i = 0; i < count; ++i) {
    program->source.append(texts[i], sizes != nullptr && sizes[i] > 0 ? sizes[i] : std::strlen(texts[i]));
  }
  return made<cl_program>(program, status);
}

int kernels_in(const std::string& source) {
  int count = 0;
  for (size_t at = 0; (at = source.find("\nkernel ", at)) != std::string::npos; ++at) ++count;
  return count;
}

// When a program of several kernels fails, Kiln builds each alone to find the one at fault. So a refusal gives each
// kernel's text with just the helpers that it needs, whichever others it was planned with.
cl_int build_program(cl_program program, cl_uint, const cl_device_id*, const char* options, void (*)(cl_program, void*),
                     void*) {
  const std::string& source = as<Program>(program).source;
  if (kernels_in(source) > 1) return CL_BUILD_PROGRAM_FAILURE;
  if (!source.empty()) record("build", options != nullptr ? options : "", source);
  as<Program>(program).binary = ".target sm_" + std::to_string(model().capability) + '\n' + source;
  return CL_SUCCESS;
}

cl_int build_info(cl_program program, cl_device_id, cl_program_build_info name, size_t room, void* value,
                  size_t* needed) {
  if (name != CL_PROGRAM_BUILD_LOG) return CL_INVALID_VALUE;
  const bool refused = kernels_in(as<Program>(program).source) > 1;
  return Reply{room, value, needed}.text(refused ? "the stand-in driver takes one kernel at a time" : "");
}

cl_int program_info(cl_program program, cl_program_info name, size_t room, void* value, size_t* needed) {
  const Reply reply{room, value, needed};
  const std::string& binary = as<Program>(program).binary;
  switch (name) {
    case CL_PROGRAM_NUM_DEVICES: return reply(cl_uint{1});
    case CL_PROGRAM_BINARY_SIZES: return reply(binary.size());
    case CL_PROGRAM_BINARIES: std::ranges::copy(binary, *static_cast<char**>(value)); return CL_SUCCESS;
    default: return CL_INVALID_VALUE;
  }
}

cl_kernel create_kernel(cl_program, const char* name, cl_int* status) {
  return made<cl_kernel>(new Kernel{{}, name, {}, {}}, status);
}

cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  if (size == sizeof(cl_mem) && value != nullptr) std::memcpy(&as<Kernel>(kernel).arguments[index], value, size);
  return CL_SUCCESS;
}

/// Kiln takes a feature to work if each work-item of its probe gives its neighbour's number.
void pass_probe(cl_mem out, size_t items) {
  std::vector<cl_int> answers(items);
  for (size_t id = 0; id < items; ++id) answers[id] = static_cast<cl_int>(id ^ 1);
  contents().write(out, 0, items * sizeof(cl_int), answers.data());
}

cl_int kernel_info(cl_kernel, cl_device_id, cl_kernel_work_group_info name, size_t room, void* value, size_t* needed) {
  return name == CL_KERNEL_WORK_GROUP_SIZE ? Reply{room, value, needed}(model().group_size) : CL_INVALID_VALUE;
}

cl_int launch(cl_command_queue, cl_kernel handle, cl_uint rank, const size_t*, const size_t* items, const size_t* group,
              cl_uint, const cl_event*, cl_event* event) {
  std::string shape;
  for (cl_uint axis = 0; axis < rank; ++axis) {
    shape += (axis > 0 ? " by " : "") + std::to_string(items[axis]);
    if (group != nullptr) shape += " in groups of " + std::to_string(group[axis]);
  }
  auto& kernel = as<Kernel>(handle);
  if (kernel.shapes.insert(shape).second) record("launch", kernel.name, shape);
  for (const auto& [index, memory] : kernel.arguments) contents().forget(memory);
  if (kernel.name == "probe") pass_probe(kernel.arguments[0], items[0]);
  return done(event);
}

cl_icd_dispatch make_entry_points() {
  std::array<void (*)(), sizeof(cl_icd_dispatch) / sizeof(void*)> absent{};
  absent.fill([] { give_up("the program made a call that tests/standin/driver.cpp lacks"); });
  auto table = std::bit_cast<cl_icd_dispatch>(absent);
  const auto succeed = [](auto...) -> cl_int { return CL_SUCCESS; };

  table.clGetPlatformInfo = platform_info;
  table.clGetDeviceIDs = list_devices;
  table.clGetDeviceInfo = device_info;
  table.clCreateContext = [](auto, auto, auto, auto, auto, cl_int* status) {
    return made<cl_context>(new Object, status);
  };
  table.clRetainContext = retain;
  table.clReleaseContext = release<Object>;

  table.clCreateCommandQueue = create_queue;
  table.clGetCommandQueueInfo = queue_info;
  table.clRetainCommandQueue = retain;
  table.clReleaseCommandQueue = release<Queue>;
  table.clFlush = table.clFinish = succeed;
  table.clEnqueueMarkerWithWaitList = table.clEnqueueBarrierWithWaitList = skip;

  table.clCreateUserEvent = [](cl_context, cl_int* status) { return the<cl_event>(status); };
  table.clSetUserEventStatus = succeed;
  table.clWaitForEvents = succeed;
  table.clGetEventInfo = event_info;
  table.clGetEventProfilingInfo = event_time;
  table.clRetainEvent = table.clReleaseEvent = succeed;

  table.clCreateBuffer = create_buffer;
  table.clGetMemObjectInfo = buffer_info;
  table.clRetainMemObject = retain;
  table.clReleaseMemObject = release_buffer;
  table.clEnqueueMapBuffer = map_buffer;
  table.clEnqueueReadBuffer = read_buffer;
  table.clEnqueueWriteBuffer = write_buffer;
  table.clEnqueueCopyBuffer = copy_buffer;
  table.clEnqueueFillBuffer = skip;

  table.clCreateProgramWithSource = create_program;
  table.clCreateProgramWithBinary = [](auto, auto, auto, auto, auto, auto, cl_int* status) {
    return made<cl_program>(new Program, status);
  };
  table.clBuildProgram = build_program;
  table.clGetProgramBuildInfo = build_info;
  table.clGetProgramInfo = program_info;
  table.clRetainProgram = retain;
  table.clReleaseProgram = release<Program>;

  table.clCreateKernel = create_kernel;
  table.clSetKernelArg = set_argument;
  table.clGetKernelWorkGroupInfo = kernel_info;
  table.clEnqueueNDRangeKernel = launch;
  table.clRetainKernel = retain;
  table.clReleaseKernel = release<Kernel>;
  return table;
}

}  // namespace

const cl_icd_dispatch& entry_points() {
  static const cl_icd_dispatch table = make_entry_points();
  return table;
}

}  // namespace standin

// The loader finds all else through this.
void* clGetExtensionFunctionAddress(const char* name) {
  if (std::strcmp(name, "clIcdGetPlatformIDsKHR") == 0) return reinterpret_cast<void*>(standin::list_platforms);
  if (std::strcmp(name, "clGetPlatformInfo") == 0) return reinterpret_cast<void*>(standin::platform_info);
  return nullptr;
}
