// VkFFT as a generator of kernels. It is compiled against a stand-in for OpenCL, which only writes down what it is
// asked for. Kiln then builds and launches those kernels as it does its own, so they share its caches, its memory and
// its profiler.
#pragma once

// All that vkFFT.h includes, so that none of it lands in the namespace below.
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <memory.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "../../runtime/opencl/api.hpp"

// Outside kiln, whose pow() and cos() would hide C's. The types and functions here hide OpenCL's.
namespace kiln_vkfft {

struct Buffer {
  size_t bytes = 0;
  std::vector<std::byte> contents{};  // if the host has given any
};

struct Launch {
  std::string text;
  std::vector<size_t> buffers;  // its arguments: what it reads, what it writes, then tables
  std::array<size_t, 3> groups, group_size;
};

struct Memory {
  size_t buffer;
};

struct Kernel {
  std::string text;
  std::vector<size_t> buffers{};
};

/// The device, its context and its queues.
struct Recording {
  cl_uint vendor;
  size_t max_group_size;
  cl_ulong local_bytes;

  std::vector<Buffer> buffers{};
  std::vector<std::vector<Launch>> jobs{1};  // the launches between waits. All but the last job make tables
  std::deque<Memory> memories{};
  std::deque<Kernel> kernels{};

  size_t add(size_t bytes, const void* contents = nullptr) {
    const auto* first = static_cast<const std::byte*>(contents);
    buffers.push_back({bytes, {first, first == nullptr ? first : first + bytes}});
    return buffers.size() - 1;
  }
};

using cl_device_id = Recording*;
using cl_context = Recording*;
using cl_command_queue = Recording*;
using cl_mem = Memory*;
using cl_program = Kernel*;
using cl_kernel = Kernel*;

template <class Handle>
Handle created(Handle handle, cl_int* status) {
  *status = CL_SUCCESS;
  return handle;
}

inline cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t, void* target, size_t*) {
  const auto give = [&](const auto& value) { return memcpy(target, &value, sizeof value), CL_SUCCESS; };
  const size_t most = device->max_group_size;
  switch (name) {
    case CL_DEVICE_VENDOR_ID: return give(device->vendor);
    case CL_DEVICE_LOCAL_MEM_SIZE: return give(device->local_bytes);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return give(most);
    case CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS: return give(cl_uint{3});
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return give(std::array{most, most, most});
    default: return CL_INVALID_VALUE;
  }
}

inline cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id, cl_bitfield, cl_int* status) {
  return created(context, status);
}

inline cl_mem clCreateBuffer(cl_context context, cl_mem_flags, size_t bytes, const void* contents, cl_int* status) {
  return created(&context->memories.emplace_back(Memory{context->add(bytes, contents)}), status);
}

/// Earlier launches keep the contents that they saw.
inline cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool, size_t offset, size_t bytes,
                                   const void* contents, cl_uint, const cl_event*, cl_event*) {
  if (offset != 0 || bytes != queue->buffers[memory->buffer].bytes) return CL_INVALID_VALUE;
  memory->buffer = queue->add(bytes, contents);
  return CL_SUCCESS;
}

inline cl_program clCreateProgramWithSource(cl_context context, cl_uint, const char** text, const size_t*,
                                            cl_int* status) {
  return created(&context->kernels.emplace_back(Kernel{*text}), status);
}

inline cl_kernel clCreateKernel(cl_program program, const char*, cl_int* status) { return created(program, status); }

inline cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t, const void* memory) {
  kernel->buffers.resize(std::max<size_t>(kernel->buffers.size(), index + 1));
  kernel->buffers[index] = (*static_cast<const cl_mem*>(memory))->buffer;
  return CL_SUCCESS;
}

// Numbers are passed only for offsets, and for grids past a device's limit. Kiln has neither.
inline cl_int clSetKernelArg(cl_kernel, cl_uint, size_t, const uint32_t*) { return CL_INVALID_ARG_VALUE; }
inline cl_int clSetKernelArg(cl_kernel, cl_uint, size_t, const uint64_t*) { return CL_INVALID_ARG_VALUE; }

inline cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint, const size_t*,
                                     const size_t* items, const size_t* group, cl_uint, const cl_event*, cl_event*) {
  queue->jobs.back().push_back({kernel->text,
                                kernel->buffers,
                                {items[0] / group[0], items[1] / group[1], items[2] / group[2]},
                                {group[0], group[1], group[2]}});
  return CL_SUCCESS;
}

inline cl_int clFinish(cl_command_queue queue) {
  if (!queue->jobs.back().empty()) queue->jobs.emplace_back();
  return CL_SUCCESS;
}

inline cl_int clBuildProgram(cl_program, ...) { return CL_SUCCESS; }
inline cl_int clReleaseCommandQueue(cl_command_queue) { return CL_SUCCESS; }
inline cl_int clReleaseMemObject(cl_mem) { return CL_SUCCESS; }
inline cl_int clReleaseProgram(cl_program) { return CL_SUCCESS; }
inline cl_int clReleaseKernel(cl_kernel) { return CL_SUCCESS; }

// For failed builds and for binaries, which VkFFT never sees.
inline cl_int clGetProgramBuildInfo(cl_program, ...) { return CL_INVALID_OPERATION; }
inline cl_int clGetProgramInfo(cl_program, ...) { return CL_INVALID_OPERATION; }
inline cl_program clCreateProgramWithBinary(cl_context, ...) { return nullptr; }

// VkFFT would change the program's whole locale, and restore it from a name that it has freed by then.
inline char* setlocale(int, const char*) { return nullptr; }

// Its 30,000 lines run once for a plan, and take minutes to optimise. It also casts 2^64 to an integer, to no effect.
#if defined(__clang__)
#pragma clang optimize off
#pragma clang attribute push(__attribute__((no_sanitize("float-cast-overflow"))), apply_to = function)
#elif defined(__GNUC__)
#pragma GCC push_options
#pragma GCC optimize("O0")
#endif
#pragma push_macro("VKFFT_BACKEND")
#pragma push_macro("VKFFT_H")
#undef VKFFT_BACKEND
#undef VKFFT_H
#define VKFFT_BACKEND 3  // OpenCL
#include <vkFFT.h>
#undef VKFFT_BACKEND
#undef VKFFT_H
#pragma pop_macro("VKFFT_H")
#pragma pop_macro("VKFFT_BACKEND")
#if defined(__clang__)
#pragma clang attribute pop
#pragma clang optimize on
#elif defined(__GNUC__)
#pragma GCC pop_options
#endif

}  // namespace kiln_vkfft
