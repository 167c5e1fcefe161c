// The words of `kiln doctor` that need no device.
#pragma once

#include <compiler/base/target.hpp>
#include <filesystem>
#include <string>
#include <vector>

namespace kiln::tool {

/// For each maker of the graphics hardware that Linux lists in `pci_devices`, the OpenCL driver to install.
std::vector<std::string> drivers_for_hardware(const std::filesystem::path& pci_devices);

struct FastPath {
  std::string name;
  std::string why_off;  // empty if it is on
};

/// What a driver says that it has, before any probe.
struct Claims {
  int capability = 0;  // NVIDIA's
  bool sub_groups = false;
};

/// `whole` is the target before KILN_TARGET, and `used` that after it.
std::vector<FastPath> fast_paths(const detail::Target& whole, const detail::Target& used, Claims claims);

/// An error's message as it may be published: without a kernel's source, and without paths, which may hold a user's
/// name.
std::string publishable(const std::string& message);

}  // namespace kiln::tool
