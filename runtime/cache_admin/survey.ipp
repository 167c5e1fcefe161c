#pragma once

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../../compiler/base/sort_stably.hpp"
#include "../cache/writer.hpp"
#include "../device/context_state.hpp"
#include "../settings/settings.hpp"
#include "survey.hpp"

namespace kiln::detail {

KILN_INLINE CacheFolder settled_folder() {
  const auto named = cache_dir();
  if (!named) throw Error("the disk cache is off. Set KILN_CACHE_DIR to a folder.");
  if (std::error_code ignored; std::filesystem::is_regular_file(*named, ignored)) {
    throw FileError(formatted("KILN_CACHE_DIR names the file '{}'. It must name a folder.", named->string()));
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
  sort_stably(found.kernels, {}, [](const Survey::Kernel& kernel) { return kernel.entry.last_used; });
  return found;
}

KILN_INLINE std::optional<Device> device_for(const Toolchain& toolchain) {
  for (const Device device : devices()) {
    const DeviceInfo& info = device.info();
    if (info.name == toolchain.device && info.platform == toolchain.platform && info.driver == toolchain.driver)
      return device;
  }
  return std::nullopt;
}

KILN_INLINE std::optional<std::string> read_binary(const CacheFolder& folder, const CacheEntry& entry) {
  auto payload = folder.read(entry.program, "program");
  const auto recipe = payload ? recipe_in(*payload) : std::nullopt;
  const auto device = recipe ? device_for(entry.toolchain) : std::nullopt;
  if (!recipe || !device) return payload;
  const ProgramBuilder& builder = context_of(*device).state().builder;
  if (builder.options() != entry.toolchain.options) return payload;
  return fetch_binary(builder.build_text(*recipe).get(), entry.toolchain);
}

}  // namespace kiln::detail
