#include "advice.hpp"

#include <compiler/base/source_text.hpp>
#include <fstream>
#include <map>
#include <regex>
#include <runtime/settings/settings.hpp>
#include <set>

namespace kiln::tool {
namespace {

std::string first_word_of(const std::filesystem::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

}  // namespace

std::vector<std::string> drivers_for_hardware(const std::filesystem::path& pci_devices) {
  const std::map<std::string, std::string> by_vendor{
      {"0x10de",
       "NVIDIA: its own driver, with nvidia-opencl-icd (on Ubuntu, libnvidia-compute of the driver's version)"},
      {"0x1002", "AMD: rocm-opencl-icd, or mesa-opencl-icd with RUSTICL_ENABLE=radeonsi; and join the group render"},
      {"0x8086", "Intel: intel-opencl-icd; and join the group render"}};
  std::set<std::string> drivers;
  std::error_code none_listed;
  for (const auto& device : std::filesystem::directory_iterator(pci_devices, none_listed)) {
    const auto driver = by_vendor.find(first_word_of(device.path() / "vendor"));
    const bool draws = first_word_of(device.path() / "class").starts_with("0x03");
    if (draws && driver != by_vendor.end()) drivers.insert(driver->second);
  }
  return {drivers.begin(), drivers.end()};
}

std::vector<FastPath> fast_paths(const detail::Target& whole, const detail::Target& used, Claims claims) {
  using detail::Target;
  const auto [capability, sub_groups] = claims;
  std::vector<FastPath> paths;
  const auto add = [&](const char* name, const auto& has, const char* otherwise) {
    paths.push_back({name, has(used) ? "" : has(whole) ? "KILN_TARGET turns it off" : otherwise});
  };
  const char *failed = "its probe failed", *nvidias = "it is for NVIDIA's GPUs";
  add(
      "fused multiply-add", [](const Target& t) { return t.fma; }, "the driver states none");
  add(
      "Kiln's vector math", [](const Target& t) { return t.own_math && t.fma; },
      whole.own_math ? "it needs fused multiply-add" : "it is for CPUs");
  add(
      "f16 conversions by the device", [](const Target& t) { return t.half_builtins || t.ptx > 0; },
      used.gpu ? failed : "it is for GPUs");
  add(
      "folds by sub-groups", [](const Target& t) { return t.sub_groups || t.ptx > 0; },
      !used.gpu    ? "it is for GPUs"
      : sub_groups ? failed
                   : "the driver states none");
  add(
      "inline PTX", [](const Target& t) { return t.ptx > 0; }, capability > 0 ? failed : nvidias);
  add(
      "tensor cores by mma.sync",
      [&](const Target& t) { return t.has_mma() && (claims.capability < 80 || whole.ptx >= 80); },
      capability >= 70 ? failed : "it is for NVIDIA's compute capability 7.0 and later");
  add(
      "tensor cores by wgmma", [](const Target& t) { return t.wgmma; },
      capability == 90 ? failed : "it is for NVIDIA's compute capability 9.0");
  add(
      "bulk copies", [](const Target& t) { return t.bulk_copies; },
      capability == 90 ? failed : "it is for NVIDIA's compute capability 9.0");
  add(
      "joined launches", [](const Target& t) { return t.joins; },
      capability >= 70 ? failed : "it is for CPUs, and for NVIDIA's compute capability 7.0 and later");
  return paths;
}

std::string publishable(const std::string& message) {
  constexpr size_t longest = 2000;
  // From the first word with a slash to the line's last, since a path may hold blanks.
  const std::regex paths(R"(\S*[/\\](.*[/\\])?\S*)");
  std::string text = message.substr(0, message.find("\n\nThe source:"));
  for (const char* variable : {"HOME", "USERPROFILE"}) {  // its last word would outlast the pattern
    if (const auto home = detail::environment(variable)) text = detail::replaced(text, *home, "/");
  }
  return std::regex_replace(text.substr(0, longest), paths, "(a path)");
}

}  // namespace kiln::tool
