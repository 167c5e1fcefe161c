// kiln devices
#include <array>
#include <kiln/kiln.hpp>
#include <runtime/device/device.hpp>
#include <runtime/host/text.hpp>

#include "commands.hpp"
#include "json.hpp"

namespace kiln::tool {
namespace {

using detail::format_bytes;

const char* kind_of(const DeviceInfo& info) {
  constexpr std::array names{"discrete GPU", "integrated GPU", "accelerator", "CPU"};
  return names.at(static_cast<size_t>(info.kind));
}

Json as_json(Device device, bool is_default) {
  const DeviceInfo& info = device.info();
  Json object{{"index", info.index},
              {"name", info.name},
              {"default", is_default},
              {"kind", kind_of(info)},
              {"platform", info.platform},
              {"driver", info.driver},
              {"memory_bytes", info.memory_bytes},
              {"largest_allocation_bytes", info.largest_allocation_bytes}};
  try {
    const DeviceFeatures features = device.features();
    object.update({{"compute_units", features.compute_units},
                   {"max_group_size", features.max_group_size},
                   {"local_bytes", features.local_bytes},
                   {"argument_bytes", features.argument_bytes},
                   {"f64", features.f64},
                   {"tuned_paths", features.tuned_paths}});
  } catch (const DeviceError& error) {  // one broken driver must not hide the others
    object["error"] = error.what();
  }
  return object;
}

void print_listed(Device device, bool is_default) {
  print_device(device, is_default);
  try {
    const DeviceFeatures features = device.features();
    print_limits(features);
    fmt::print("   tuned paths: {}\n", fmt::join(features.tuned_paths, ", "));
  } catch (const DeviceError& error) {
    fmt::print("   cannot be opened: {}\n", error.what());
  }
}

}  // namespace

void print_device(Device device, bool is_default) {
  const DeviceInfo& info = device.info();
  fmt::print("{}: {}{}\n", info.index, info.name, is_default ? "  (default)" : "");
  fmt::print("   {}, {}, driver {}\n", kind_of(info), info.platform, info.driver);
  fmt::print("   memory: {}, at most {} in one array\n", format_bytes(info.memory_bytes),
             format_bytes(info.largest_allocation_bytes));
}

void print_limits(const DeviceFeatures& features) {
  fmt::print("   limits: {} compute units, work-groups of {}, {} of local memory, {} of arguments\n",
             features.compute_units, features.max_group_size, format_bytes(features.local_bytes),
             format_bytes(features.argument_bytes));
  fmt::print("   f64: {}\n", features.f64 ? "yes" : "no");
}

void list_devices(bool json) {
  const Device chosen = current_device();  // with none, its error says what to install
  Json all = Json::array();
  for (const Device device : devices()) {
    json ? all.push_back(as_json(device, device == chosen)) : print_listed(device, device == chosen);
  }
  if (json) print_json(all);
}

}  // namespace kiln::tool
