#pragma once

#include "../host/digest.hpp"
#include "device_settings.hpp"
#include "folder.hpp"

namespace kiln::detail {
namespace device_settings {

inline std::string id_of(const DeviceInfo& device, std::string_view name) {
  return digest({device.name, device.platform, device.driver, name});
}

}  // namespace device_settings

KILN_INLINE std::optional<std::string> device_setting(const DeviceInfo& device, std::string_view name) {
  const auto folder = CacheFolder::open();
  return folder ? folder->read(device_settings::id_of(device, name), "setting") : std::nullopt;
}

KILN_INLINE bool set_device_setting(const DeviceInfo& device, std::string_view name, std::string_view value) {
  const auto folder = CacheFolder::open();
  return folder && folder->write(device_settings::id_of(device, name), "setting", value);
}

}  // namespace kiln::detail
