#pragma once

#include <fmt/format.h>

#include <array>
#include <numeric>

#include "../../compiler/base/error.hpp"
#include "../cache/device_settings.hpp"
#include "../opencl/discovery.hpp"
#include "probes.hpp"

namespace kiln::detail {
namespace probes {

inline constexpr size_t group = 128;

// Each body sets `answer` to the number of the neighbouring work-item, id ^ 1.

inline constexpr std::string_view shuffle = R"(
  asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, 0xffffffff;" : "=r"(answer) : "r"(id));)";

inline constexpr std::string_view warpgroup = R"(
  asm volatile("//sm_90a wgmma.fence.sync.aligned;");
  asm volatile("//sm_90a wgmma.commit_group.sync.aligned;");
  asm volatile("//sm_90a wgmma.wait_group.sync.aligned 0;");
  asm volatile("mov.b32 %0, 0;\n//sm_90a xor.b32 %0, %1, 1;" : "=&r"(answer) : "r"(id));)";

inline std::string local_memory(int64_t bytes) {
  return fmt::format(R"(
  volatile local int cells[{0}];
  for (int i = id; i < {0}; i += {1}) cells[i] = id;
  barrier(CLK_LOCAL_MEM_FENCE);
  answer = cells[{0} - {1} + (id ^ 1)];)",
                     bytes / 4, group);
}

inline bool gives_neighbours(const Queue& queue, cl_program program) {
  std::array<cl_int, group> answers{};
  const auto kernel = create("clCreateKernel", clCreateKernel, program, "probe");
  const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
  const auto memory =
      create("clCreateBuffer", clCreateBuffer, queue.context.get(), flags, sizeof answers, answers.data());
  cl_mem out = memory.get();
  cl_command_queue commands = queue.commands.get();
  check(clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), &out), "clSetKernelArg");
  check(clEnqueueNDRangeKernel(commands, kernel.get(), 1, nullptr, &group, &group, 0, nullptr, nullptr), "a launch");
  check(clEnqueueReadBuffer(commands, out, CL_TRUE, 0, sizeof answers, answers.data(), 0, nullptr, nullptr), "a read");
  for (size_t id = 0; id < group; ++id) {
    if (answers[id] != static_cast<cl_int>(id ^ 1)) return false;
  }
  return true;
}

inline bool passes(const Queue& queue, const ProgramBuilder& builder, std::string_view body, bool sm_90a) {
  KernelSource source;
  source.name = "probe";
  source.needs_sm_90a = sm_90a;
  source.text = fmt::format(
      "kernel void probe(global int* out) {{\n  int id = get_local_id(0), answer;{}\n  out[id] = answer;\n}}\n", body);
  try {
    return gives_neighbours(queue, builder.build(std::array<const KernelSource*, 1>{&source}).get());
  } catch (const DeviceError&) {
    return false;
  }
}

}  // namespace probes

KILN_INLINE std::shared_future<void> wake_compiler(const Queue& queue, const ProgramBuilder& builder, Device device) {
  if (compute_capability(queue.device) == 0 || !device_setting(device.info(), "probe.ptx")) return {};
  return std::async(std::launch::async | std::launch::deferred, [&builder] {
    KernelSource source;
    source.text = "kernel void wake() {}";
    builder.build(std::array<const KernelSource*, 1>{&source});  // nobody asks for its error
  });
}

KILN_INLINE Target probed_target(const Queue& queue, const ProgramBuilder& builder, Device device) {
  Target target = stated_target(queue.device);
  const int capability = compute_capability(queue.device);
  if (capability == 0) return target;

  const auto passes = [&](const std::string& name, std::string_view body, bool sm_90a = false) {
    if (const auto known = device_setting(device.info(), "probe." + name)) return *known == "passed";
    const bool passed = probes::passes(queue, builder, body, sm_90a);
    set_device_setting(device.info(), "probe." + name, passed ? "passed" : "failed");
    return passed;
  };
  if (passes("ptx", probes::shuffle)) target.ptx = capability;
  target.wgmma = target.ptx == 90 && passes("wgmma", probes::warpgroup, true);
  for (const int64_t kib : {224, 200, 96}) {
    if (kib << 10 > target.local_bytes && passes(fmt::format("local_{}K", kib), probes::local_memory(kib << 10))) {
      target.local_bytes = kib << 10;
    }
  }
  return target;
}

}  // namespace kiln::detail
