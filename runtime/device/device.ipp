#pragma once

#include <algorithm>
#include <mutex>
#include <utility>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/base/sort_stably.hpp"
#include "../host/fork.hpp"
#include "../host/text.hpp"
#include "../opencl/discovery.hpp"
#include "../profile/on_compile.hpp"
#include "../settings/settings.hpp"
#include "context_state.hpp"
#include "device.hpp"
#include "self_test.hpp"

namespace kiln::detail::device_choice {

inline std::atomic<DeviceRecord*>& of_process() {
  static constinit std::atomic<DeviceRecord*> record = nullptr;
  return record;
}

inline DeviceRecord*& of_thread() {
  static constinit thread_local DeviceRecord* record = nullptr;
  return record;
}

inline bool matches(Device device, const std::string& selector) {
  const DeviceInfo& info = device.info();
  if (selector.empty()) return true;
  if (selector == "gpu") return device.is_gpu();
  if (selector == "cpu") return info.kind == DeviceKind::cpu;
  // "1" is an index, and "4090" is part of a name.
  const bool is_index = selector.size() <= 2 && selector.find_first_not_of("0123456789") == std::string::npos;
  if (is_index) return std::stoi(selector) == info.index;
  return lower_case(info.name + '\n' + info.platform).find(selector) != std::string::npos;
}

inline Device select(std::string_view what, std::string_view selector) {
  std::vector<Device> all = devices();
  if (all.empty()) {
    throw DeviceError(
        "no OpenCL device was found. Install your GPU's OpenCL driver (on Debian nvidia-opencl-icd, intel-opencl-icd "
        "or rocm-opencl-icd), or PoCL to run on the CPU (pocl-opencl-icd).");
  }
  std::string listing;
  for (const Device device : all) listing += formatted("\n  {}: {}", device.info().index, device.name());
  std::erase_if(all, [wanted = lower_case(selector)](Device device) { return !matches(device, wanted); });
  if (all.empty()) {
    throw DeviceError(
        formatted("{}: no device matches '{}'. Give gpu, cpu, an index or part of a name:{}", what, selector, listing));
  }
  sort_stably(all, {}, [](Device device) { return device.info().kind; });
  // The last is tested when it is opened, which is also what tells the user if all fail.
  return *std::find_if(all.begin(), all.end() - 1, [](Device device) { return !fails_self_test(device.record()); });
}

}  // namespace kiln::detail::device_choice

namespace kiln {

KILN_INLINE const DeviceInfo& Device::info() const { return record_->info; }

KILN_INLINE DeviceFeatures Device::features() const {
  const detail::Target& target = detail::context_of(*this).target();
  std::vector paths{
      detail::formatted("{} kernels with {}-byte vectors", target.gpu ? "GPU" : "CPU", target.vector_bytes)};
  if (target.own_math && target.fma) paths.emplace_back("Kiln's vector math");
  if (target.half_builtins) paths.emplace_back("f16 conversions by the device");
  if (target.sub_groups) paths.emplace_back("folds by sub-groups");
  if (target.ptx > 0) paths.push_back(detail::formatted("inline PTX for sm_{}", target.ptx));
  if (target.has_mma())
    paths.emplace_back(target.ptx >= 80 ? "tensor cores by mma.sync" : "tensor cores by mma.sync, for f16");
  if (target.wgmma) paths.emplace_back("tensor cores by wgmma");
  if (target.bulk_copies) paths.emplace_back("bulk copies");
  if (target.joins) paths.emplace_back("joined launches");
  return {target.f64, target.compute_units, target.max_group_size, target.argument_bytes, target.local_bytes, paths};
}

KILN_INLINE std::vector<Device> devices() {
  detail::refuse_if_forked();
  static const auto* const records = new auto(detail::discover_devices());
  std::vector<Device> all;
  for (const auto& record : *records) all.emplace_back(*record);
  return all;
}

KILN_INLINE Device find_device(std::string_view selector) {
  return detail::device_choice::select("find_device", selector);
}

KILN_INLINE Device current_device() {
  using namespace detail::device_choice;
  if (of_thread() != nullptr) return Device(*of_thread());
  if (of_process() == nullptr) {
    const Device first = select("KILN_DEVICE", detail::environment("KILN_DEVICE").value_or(""));
    detail::DeviceRecord* none = nullptr;
    of_process().compare_exchange_strong(none, &first.record());
  }
  return Device(*of_process());
}

KILN_INLINE void set_device(Device device) {
  detail::device_choice::of_process() = detail::device_choice::of_thread() = &device.record();
}

KILN_INLINE void set_device(std::string_view selector) {
  set_device(detail::device_choice::select("set_device", selector));
}

KILN_INLINE DeviceScope::DeviceScope(Device device)
    : outer_(std::exchange(detail::device_choice::of_thread(), &device.record())) {}

KILN_INLINE DeviceScope::~DeviceScope() { detail::device_choice::of_thread() = outer_; }

namespace detail {

KILN_INLINE Context& context_of(Device device) {
  refuse_if_forked();
  DeviceRecord& record = device.record();
  if (Context* open = record.context) return *open;
  if (in_compile_callback())  // which may be told of a probe, under the next lock
    throw Error(formatted("on_compile: the callback cannot use {}, which is not open yet.", device.name()));
  const std::lock_guard lock(record.opening);
  if (record.context == nullptr) open_context(record, open_queue(record.id), target_narrowing());
  return *record.context;
}

KILN_INLINE Context& current_context() { return context_of(current_device()); }

KILN_INLINE Device device_of(const Context& context) { return Device(context.record()); }

KILN_INLINE Device open_narrowed(Device device, std::string_view narrowing) {
  return open_further(device.info(), open_queue(device.record().id), formatted("{},{}", target_narrowing(), narrowing));
}

}  // namespace detail
}  // namespace kiln
