#pragma once

#include "device_settings.hpp"
#include "digest.hpp"
#include "folder.hpp"

namespace kiln::detail {
namespace device_settings {

inline std::string id_of(Device device, std::string_view name) {
  const DeviceInfo& info = device.info();
  return digest({info.name, info.platform, info.driver, name});
}

}  // namespace device_settings

KILN_INLINE std::optional<std::string> device_setting(Device device, std::string_view name) {
  const auto folder = CacheFolder::open();
  return folder ? folder->read(device_settings::id_of(device, name), "setting") : std::nullopt;
}

KILN_INLINE bool set_device_setting(Device device, std::string_view name, std::string_view value) {
  const auto folder = CacheFolder::open();
  return folder && folder->write(device_settings::id_of(device, name), "setting", value);
}

}  // namespace kiln::detail
