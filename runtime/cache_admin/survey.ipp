#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "../../compiler/base/error.hpp"
#include "../cache/writer.hpp"
#include "../device/device.hpp"
#include "../settings/settings.hpp"
#include "survey.hpp"

namespace kiln::detail {

KILN_INLINE CacheFolder settled_folder() {
  const auto named = cache_dir();
  if (!named) throw Error("the disk cache is off. Set KILN_CACHE_DIR to a folder.");
  if (std::error_code ignored; std::filesystem::is_regular_file(*named, ignored)) {
    throw FileError(fmt::format("KILN_CACHE_DIR names the file '{}'. It must name a folder.", named->string()));
  }
  finish_cache_writes();
  return CacheFolder(*named);
}

KILN_INLINE Survey survey(const CacheFolder& folder) {
  Survey found;
  const auto damaged = [&](const CacheFile& file, const char* what) {
    std::error_code ignored;  // another process may just have evicted it
    if (std::filesystem::exists(file.path, ignored)) found.damage.push_back({file.path, what});
  };
  const std::vector<CacheFile> files = folder.files();
  for (const CacheFile& file : files) {
    if (file.kind != "program" && file.kind != "setting") continue;
    if (!folder.read(file.id, file.kind)) {
      damaged(file, "fails its checksum");
    } else if (file.kind == "program") {
      found.programs[file.id].bytes = file.bytes;
    }
  }
  for (const CacheFile& file : files) {
    if (file.kind != "kernel") continue;
    auto entry = read_entry(folder, file.id);
    if (!entry) {
      damaged(file, "fails its checksum, or is not this kernel's record");
    } else if (const auto program = found.programs.find(entry->program); program != found.programs.end()) {
      ++program->second.kernels;
      found.kernels.push_back({std::move(*entry), file.bytes});
    } else if (!folder.read(entry->program, "program")) {  // else both came after the listing
      damaged(file, "has lost its program");
    }
  }
  std::ranges::stable_sort(found.kernels, {}, [](const Survey::Kernel& kernel) { return kernel.entry.last_used; });
  return found;
}

KILN_INLINE bool is_present(const Toolchain& toolchain) {
  return std::ranges::any_of(devices(), [&](Device device) {
    const DeviceInfo& info = device.info();
    return info.name == toolchain.device && info.platform == toolchain.platform && info.driver == toolchain.driver;
  });
}

}  // namespace kiln::detail
