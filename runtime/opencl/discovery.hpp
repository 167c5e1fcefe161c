// Asks the drivers which devices there are, and what each says of itself.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "../../compiler/base/target.hpp"
#include "device_info.hpp"
#include "driver.hpp"

namespace kiln::detail {

class Context;

struct DeviceRecord {
  cl_device_id id;
  DeviceInfo info;
  std::atomic<Context*> context = nullptr;  // once it is open
  std::mutex opening{};                     // its own, since opening waits for the probes
};

/// A driver, with all its devices, usable or not.
struct Platform {
  cl_platform_id id;
  std::vector<cl_device_id> devices;
};

KILN_INLINE std::vector<Platform> list_platforms();
KILN_INLINE std::vector<std::unique_ptr<DeviceRecord>> discover_devices();
KILN_INLINE DeviceInfo describe_device(cl_device_id device, int index);

/// Why Kiln cannot use the device, such as "has no compiler"; empty if it can.
KILN_INLINE std::string_view lack_of(cl_device_id device);

/// The limits that the driver states, with no vendor path.
KILN_INLINE Target stated_target(cl_device_id device);

KILN_INLINE bool states_sub_groups(cl_device_id device);

/// Such as 90 for 9.0; 0 on a device that is not NVIDIA's.
KILN_INLINE int compute_capability(cl_device_id device);

}  // namespace kiln::detail
