#pragma once

#include <algorithm>
#include <exception>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/hardware.hpp"
#include "../host/fork.hpp"
#include "discovery.hpp"

namespace kiln::detail {
namespace discovery {

template <class T>
T property(cl_device_id device, cl_device_info name) {
  return query<T>(clGetDeviceInfo, device, name);
}

/// A driver without hardware answers with an error, which must not hide the devices of the others.
template <class Id, class Function, class... Arguments>
std::vector<Id> list(Function function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  check(function(arguments..., count, ids.data(), nullptr), "the listing of devices");
  return ids;
}

inline DeviceKind kind_of(cl_device_id device) {
  const auto type = property<cl_device_type>(device, CL_DEVICE_TYPE);
  if (type & CL_DEVICE_TYPE_CPU) return DeviceKind::cpu;
  if (!(type & CL_DEVICE_TYPE_GPU)) return DeviceKind::accelerator;
  return property<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) ? DeviceKind::integrated_gpu
                                                                  : DeviceKind::discrete_gpu;
}

inline size_t largest_group(cl_device_id device) {
  std::vector<size_t> sizes(property<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  check(clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizes.size() * sizeof(size_t), sizes.data(), nullptr),
        "a query");
  return std::min({sizes.at(0), property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), size_t{1024}});
}

inline bool has_extension(cl_device_id device, std::string_view name) {
  return query_text(clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS).find(name) != std::string::npos;
}

inline std::string platform_of(cl_device_id device) {
  return query_text(clGetPlatformInfo, property<cl_platform_id>(device, CL_DEVICE_PLATFORM), CL_PLATFORM_NAME);
}

/// Intel's runtime for CPUs has it, and so has every 64-bit ARM core, though neither's driver says so.
inline bool has_fma(cl_device_id device, std::string_view platform) {
#ifdef __aarch64__
  if (is_pocl(platform)) return true;
#endif
  return (property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_FMA) != 0 ||
         platform.starts_with("Intel");
}

/// Those that each run work-groups of their own. Intel's GPUs state their vector engines, 8 or 16 to a core.
inline int cores_of(cl_device_id device, bool gpu) {
  constexpr cl_device_info engines_in_core_intel = 0x4254;
  const auto units = property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
  if (!gpu || !has_extension(device, "cl_intel_device_attribute_query")) return static_cast<int>(units);
  return static_cast<int>(std::max(units / std::max(property<cl_uint>(device, engines_in_core_intel), 1U), 1U));
}

}  // namespace discovery

KILN_INLINE std::vector<Platform> list_platforms() {
  watch_for_forks();
  std::vector<Platform> platforms;
  for (cl_platform_id id : discovery::list<cl_platform_id>(clGetPlatformIDs)) {
    platforms.push_back({id, discovery::list<cl_device_id>(clGetDeviceIDs, id, CL_DEVICE_TYPE_ALL)});
  }
  return platforms;
}

KILN_INLINE std::vector<std::unique_ptr<DeviceRecord>> discover_devices() {
  std::vector<std::unique_ptr<DeviceRecord>> records;
  std::exception_ptr failure;  // of a device that does not answer, which must not hide those that do
  for (const Platform& platform : list_platforms()) {
    for (cl_device_id device : platform.devices) {
      try {
        if (!lack_of(device).empty()) continue;
        records.emplace_back(new DeviceRecord{device, describe_device(device, static_cast<int>(records.size()))});
      } catch (const DeviceError&) {
        failure = std::current_exception();
      }
    }
  }
  if (failure && records.empty()) std::rethrow_exception(failure);
  return records;
}

KILN_INLINE std::string_view lack_of(cl_device_id device) {
  using discovery::property;
  const auto text = [&](cl_device_info name) { return query_text(clGetDeviceInfo, device, name); };
  const std::string version = text(CL_DEVICE_VERSION);
  if (version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1")) return "is older than OpenCL 1.2";
  if (!property<cl_bool>(device, CL_DEVICE_AVAILABLE)) return "is not available";
  if (!property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE)) return "has no compiler";
  if (!property<cl_bool>(device, CL_DEVICE_ENDIAN_LITTLE)) return "is big-endian";
  const bool full = text(CL_DEVICE_PROFILE) == "FULL_PROFILE";
  if (!full && !discovery::has_extension(device, "cles_khr_int64")) return "has no 64-bit integers";
  return {};
}

KILN_INLINE DeviceInfo describe_device(cl_device_id device, int index) {
  using discovery::property;
  return {.index = index,
          .kind = discovery::kind_of(device),
          .name = query_text(clGetDeviceInfo, device, CL_DEVICE_NAME),
          .platform = discovery::platform_of(device),
          .driver = query_text(clGetDeviceInfo, device, CL_DRIVER_VERSION),
          .memory_bytes = static_cast<int64_t>(property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)),
          .largest_allocation_bytes = static_cast<int64_t>(property<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE))};
}

KILN_INLINE Target stated_target(cl_device_id device) {
  using discovery::property;
  const auto type = property<cl_device_type>(device, CL_DEVICE_TYPE);
  const auto lanes = static_cast<int>(property<cl_uint>(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT));
  const std::string platform = discovery::platform_of(device);
  Target target;
  target.gpu = type != CL_DEVICE_TYPE_CPU && type != (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_DEFAULT);
  target.own_math = (type & CL_DEVICE_TYPE_CPU) != 0;
  target.f64 = property<cl_device_fp_config>(device, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
  target.fma = discovery::has_fma(device, platform);
  target.compute_units = discovery::cores_of(device, target.gpu);
  target.max_group_size = static_cast<int>(discovery::largest_group(device));
  if (target.gpu && platform.starts_with("Intel")) target.sum_registers = hardware::intel_sum_registers;
  target.vector_bytes = target.gpu ? 16 : std::clamp(4 * lanes, 16, 64);
  target.argument_bytes =
      static_cast<int>(std::min<size_t>(property<size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE), 4096));
  if (!is_pocl(platform) && compute_capability(device) == 0) target.count_arguments();  // those two take any number
  target.local_bytes = static_cast<int64_t>(property<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE));
  return target;
}

KILN_INLINE bool states_sub_groups(cl_device_id device) {
  return discovery::has_extension(device, "cl_khr_subgroup") || discovery::has_extension(device, "cl_intel_subgroups");
}

KILN_INLINE int compute_capability(cl_device_id device) {
  if (!discovery::has_extension(device, "cl_nv_device_attribute_query")) return 0;
  constexpr cl_device_info major_nv = 0x4000, minor_nv = 0x4001;
  using discovery::property;
  return static_cast<int>(10 * property<cl_uint>(device, major_nv) + property<cl_uint>(device, minor_nv));
}

}  // namespace kiln::detail
