// kiln doctor
#include <fmt/format.h>

#include <algorithm>
#include <compiler/base/version.hpp>
#include <cstdio>
#include <kiln/kiln.hpp>
#include <optional>
#include <runtime/cache/folder.hpp>
#include <runtime/device/context_state.hpp>
#include <runtime/device/fast_paths.hpp>
#include <runtime/device/self_test.hpp>
#include <runtime/host/text.hpp>
#include <runtime/opencl/discovery.hpp>

#include "advice.hpp"
#include "commands.hpp"
#include "families.hpp"

namespace kiln::tool {
namespace {

void print_setup() {
  fmt::print("kiln {}.{}.{}, built for {}\n", KILN_VERSION_MAJOR, KILN_VERSION_MINOR, KILN_VERSION_PATCH,
             KILN_BUILT_FOR);
  for (const char* name : {"KILN_DEVICE", "KILN_TARGET", "KILN_FUSION", "KILN_PRODUCT_FAMILY", "KILN_MEMORY_LIMIT",
                           "KILN_LAUNCH_THREAD", "KILN_SELF_TEST"}) {
    if (const auto value = detail::environment(name))
      fmt::print("{}={}\n", name, detail::printable(publishable(*value)));
  }
  fmt::print("kernel cache: {}\n", !cache_dir() ? "off"
                                   : detail::CacheFolder::open()
                                       ? "on"
                                       : "its folder cannot be made, or others could write to it");
}

void print_drivers() {
  fmt::print("\nDrivers\n");
  const std::vector<detail::Platform> platforms = detail::list_platforms();
  if (platforms.empty()) fmt::print("   none\n");
  for (const auto& [id, devices] : platforms) {
    try {
      const auto text = [id = id](cl_platform_info name) { return detail::query_text(clGetPlatformInfo, id, name); };
      fmt::print("   {}, {}{}\n", text(CL_PLATFORM_NAME), text(CL_PLATFORM_VERSION),
                 devices.empty() ? ": no device" : "");
      for (cl_device_id device : devices) {
        const std::string_view lack = detail::lack_of(device);
        if (!lack.empty())
          fmt::print("      {} {}\n", detail::query_text(clGetDeviceInfo, device, CL_DEVICE_NAME), lack);
      }
    } catch (const DeviceError& error) {
      fmt::print("      {}\n", error.what());
    }
  }
}

void print_fast_paths(Device device) {
  const detail::Context::State& state = detail::context_of(device).state();
  const Claims claims{detail::compute_capability(state.queue.device), detail::states_sub_groups(state.queue.device)};
  const detail::Target whole = detail::probed_target(state.queue, device.info(), "");
  for (const auto& [name, why_off] : fast_paths(whole, state.target, claims)) {
    fmt::print("   {}: {}{}\n", name, why_off.empty() ? "on" : "off, as ", why_off);
  }
}

/// Each name goes out before its kernels run, so that a driver that crashes leaves it behind.
bool passes(const Family& family) {
  fmt::print("   {}: ", family.name);
  std::fflush(stdout);
  std::string mistake;
  try {
    mistake = first_mistake(family);
  } catch (const Error& error) {
    mistake = publishable(error.what());
  }
  fmt::print("{}{}\n", mistake.empty() ? "right" : "FAILED: ", mistake);
  return mistake.empty();
}

enum class Health : uint8_t { sound, refused, faulty };

std::optional<Device> default_device() {
  try {
    return current_device();
  } catch (const Error& error) {
    fmt::print("\nThere is no default device: {}\n", publishable(error.what()));
    return std::nullopt;
  }
}

Health examine(Device device, bool is_default) {
  fmt::print("\n");
  print_device(device, is_default);
  try {
    if (detail::fails_self_test(device.record())) detail::take_self_test(device.record());  // it may have been mended
    print_limits(device.features());
    fmt::print("   self-test: {}\n", detail::self_test_enabled() ? "passed" : "off");
    print_fast_paths(device);
  } catch (const Error& error) {
    fmt::print("   cannot be opened: {}\n", publishable(error.what()));
    return Health::refused;
  }
  const DeviceScope scope(device);
  Health health = Health::sound;
  for (const Family& family : kernel_families()) {
    if ((!family.needs_f64 || device.features().f64) && !passes(family)) health = Health::faulty;
  }
  return health;
}

void print_what_to_install(bool has_usable_device) {
  const std::vector<std::string> drivers = drivers_for_hardware("/sys/bus/pci/devices");
  if (drivers.empty() && has_usable_device) return;
  fmt::print("\nWhat to install\n");
  for (const std::string& driver : drivers) fmt::print("   For the GPU by {}\n", driver);
  if (drivers.empty()) fmt::print("   For a GPU: its maker's graphics driver, with OpenCL\n");
  if (!has_usable_device) fmt::print("   For the CPU: PoCL (pocl-opencl-icd)\n");
}

}  // namespace

void doctor(const std::string& selector) {
  print_setup();
  print_drivers();
  const std::optional<Device> chosen = default_device();
  bool has_usable = false, has_faulty = false;
  for (const Device device : selector.empty() ? devices() : std::vector{find_device(selector)}) {
    const Health health = examine(device, device == chosen);
    has_usable |= health != Health::refused;
    has_faulty |= health == Health::faulty;
  }
  if (std::ranges::none_of(devices(), &Device::is_gpu)) print_what_to_install(has_usable);
  if (!has_usable) throw DeviceError("no device can be used.");
  if (has_faulty) throw DeviceError("some kernels failed. Please send this report to Kiln's bug tracker.");
}

}  // namespace kiln::tool
