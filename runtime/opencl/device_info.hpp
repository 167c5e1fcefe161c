// What a driver says of a device.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

/// In the order of preference.
enum class DeviceKind : uint8_t { discrete_gpu, integrated_gpu, accelerator, cpu };

struct DeviceInfo {
  int index;  // in devices(); -1 for an adopted device that is not there
  DeviceKind kind;
  std::string name, platform, driver;
  int64_t memory_bytes, largest_allocation_bytes;
};

namespace detail {
inline bool is_pocl(std::string_view platform) { return platform == "Portable Computing Language"; }
}  // namespace detail

}  // namespace kiln
