#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "../../compiler/base/format.hpp"
#include "../cache/device_settings.hpp"
#include "../host/digest.hpp"
#include "../opencl/program.hpp"
#include "../profile/on_compile.hpp"
#include "probe.hpp"

namespace kiln::detail {
namespace probing {

inline std::string key_of(const Probe& probe, const DeviceInfo& device) {
  return digest({device.name, device.platform, device.driver, probe.helpers, probe.body});
}

struct Memory {
  std::mutex mutex;
  std::map<std::string, int> outcomes;
};

inline Memory& memory() {
  static auto* const memory = new Memory;
  return *memory;
}

}  // namespace probing

KILN_INLINE KernelSource Probe::source() const {
  KernelSource source;
  source.name = "probe";
  if (!helpers.empty()) source.helpers = {helpers};
  source.text = formatted(
      "kernel void probe(global int* out) {{\n  int id = get_local_id(0), answer;{}\n  out[id] = answer;\n}}\n", body);
  source.group_size = most_items;
  source.needs_sm_90a = needs_sm_90a;
  return source;
}

KILN_INLINE int Probe::run(const Queue& queue) const {
  const CompileNotice notice({.kernels = 1, .probe = true});
  const KernelSource text = source();
  const auto program = ProgramBuilder(queue).build(std::array{&text});
  const auto kernel = create("clCreateKernel", clCreateKernel, program.get(), "probe");
  const size_t items = std::min<size_t>(most_items, largest_group_of(kernel.get(), queue.device));

  std::array<cl_int, words> answers{};
  const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
  const auto memory =
      create("clCreateBuffer", clCreateBuffer, queue.context.get(), flags, sizeof answers, answers.data());
  cl_mem out = memory.get();
  cl_command_queue commands = queue.commands.get();
  check(clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), &out), "clSetKernelArg");
  check(clEnqueueNDRangeKernel(commands, kernel.get(), 1, nullptr, &items, &items, 0, nullptr, nullptr), "a launch");
  check(clEnqueueReadBuffer(commands, out, CL_TRUE, 0, sizeof answers, answers.data(), 0, nullptr, nullptr), "a read");
  for (size_t id = 0; id < items; ++id) {
    const cl_int answer = answers[id];
    if (answer != static_cast<cl_int>(id ^ 1)) return answer < 0 && answer > -words ? -answer : failed;
  }
  return passed;
}

KILN_INLINE std::optional<int> Probe::recall(const DeviceInfo& device) const {
  const std::string key = probing::key_of(*this, device);
  auto& [mutex, outcomes] = probing::memory();
  const std::lock_guard lock(mutex);
  if (const auto known = outcomes.find(key); known != outcomes.end()) return known->second;
  const auto stored = device_setting(device, "probe." + key);
  if (!stored) return std::nullopt;
  return outcomes[key] = std::stoi(*stored);
}

KILN_INLINE int Probe::remember(const DeviceInfo& device, int outcome) const {
  const std::string key = probing::key_of(*this, device);
  set_device_setting(device, "probe." + key, std::to_string(outcome));
  auto& [mutex, outcomes] = probing::memory();
  const std::lock_guard lock(mutex);
  return outcomes[key] = outcome;
}

}  // namespace kiln::detail
