// Small named values that hold for one device and driver, kept in the cache folder: results of probing and tuning.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "../../compiler/base/linkage.hpp"
#include "../opencl/device_info.hpp"

namespace kiln::detail {

/// Reads a file at each call. Nothing if the value was never stored, or the cache is off.
KILN_INLINE std::optional<std::string> device_setting(const DeviceInfo& device, std::string_view name);

/// Says whether the value could be stored.
KILN_INLINE bool set_device_setting(const DeviceInfo& device, std::string_view name, std::string_view value);

}  // namespace kiln::detail
