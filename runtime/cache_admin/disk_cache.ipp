#pragma once

#include <algorithm>
#include <set>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "../cache/tally.hpp"
#include "../host/text.hpp"
#include "../opencl/program.hpp"
#include "disk_cache.hpp"
#include "survey.hpp"

namespace kiln::detail::disk_cache {

inline cache::Entry described(const Survey::Kernel& kernel, const Survey::Program& program) {
  const CacheEntry& entry = kernel.entry;
  const auto moment = [](int64_t seconds) { return std::chrono::sys_seconds(std::chrono::seconds(seconds)); };
  return {.id = entry.id,
          .name = entry.source.name,
          .kind = entry.source.kind,
          .device = entry.toolchain.device,
          .platform = entry.toolchain.platform,
          .driver = entry.toolchain.driver,
          .options = entry.toolchain.options,
          .expression = entry.source.expression,
          .signature = entry.source.signature,
          .source = program_text(entry.source),
          .build_log = entry.build_log,
          .group_size = entry.source.group_size,
          .bytes = kernel.bytes + program.bytes / program.kernels,
          .compile_seconds = entry.compile_seconds,
          .created = moment(entry.created),
          .last_used = moment(entry.last_used),
          .loads = entry.loads};
}

inline void count(cache::Usage& usage, const CacheFile& file) {
  usage.kernels += file.kind == "kernel" ? 1 : 0;
  usage.programs += file.kind == "program" ? 1 : 0;
  usage.bytes += file.bytes;
}

template <class Doomed>
cache::Usage remove_if(const std::vector<CacheFile>& files, Doomed doomed) {
  cache::Usage removed;
  for (const CacheFile& file : files) {
    if (!doomed(file)) continue;
    std::error_code error;
    if (std::filesystem::remove(file.path, error)) count(removed, file);
    if (error) throw FileError(formatted("cannot remove '{}': {}.", text_of(file.path), error.message()));
  }
  return removed;
}

}  // namespace kiln::detail::disk_cache

namespace kiln::cache {

KILN_INLINE std::vector<Entry> entries() {
  const detail::Survey found = detail::survey(detail::settled_folder());
  std::vector<Entry> all;
  all.reserve(found.kernels.size());
  for (const auto& kernel : found.kernels) {
    all.push_back(detail::disk_cache::described(kernel, found.programs.at(kernel.entry.program)));
  }
  std::ranges::reverse(all);
  return all;
}

KILN_INLINE Entry find(std::string_view prefix) {
  std::vector<Entry> matches = entries();
  std::erase_if(matches, [&](const Entry& entry) { return !entry.id.starts_with(prefix); });
  if (matches.size() == 1) return matches[0];
  if (matches.empty()) throw Error(detail::formatted("no cached kernel has an id that starts with '{}'.", prefix));
  throw Error(detail::formatted("{} ids start with '{}', such as {:.12} and {:.12}. Give more of it.", matches.size(),
                                prefix, matches[0].id, matches[1].id));
}

KILN_INLINE std::string binary(const Entry& entry) {
  const detail::CacheFolder folder = detail::settled_folder();
  const auto record = detail::read_entry(folder, entry.id);
  auto bytes = record ? detail::read_binary(folder, *record) : std::nullopt;
  if (!bytes) throw FileError(detail::formatted("the binary of {} is no longer in the cache.", entry.id));
  if (detail::recipe_in(*bytes)) {
    throw Error(
        detail::formatted("only {} with driver {} can make the binary of {}.", entry.device, entry.driver, entry.id));
  }
  return std::move(*bytes);
}

KILN_INLINE Usage usage() {
  Usage all;
  for (const detail::CacheFile& file : detail::settled_folder().files()) detail::disk_cache::count(all, file);
  return all;
}

KILN_INLINE std::vector<Damage> verify() { return detail::survey(detail::settled_folder()).damage; }

KILN_INLINE Usage prune(const PruneOptions& options) {
  using namespace detail;
  const CacheFolder folder = settled_folder();
  const std::vector<CacheFile> files = folder.files();  // first, so that what others add meanwhile stays
  Survey found = survey(folder);

  std::set<std::filesystem::path> doomed;
  for (const Damage& damage : found.damage) doomed.insert(damage.file);
  int64_t left = 0;
  for (const CacheFile& file : files) {
    const bool abandoned =
        file.kind == "partial" && file.used < decltype(file.used)::clock::now() - std::chrono::hours(1);
    const bool orphan = file.kind == "program" && found.programs[file.id].kernels == 0;
    if (abandoned || orphan) doomed.insert(file.path);
    if (!doomed.contains(file.path)) left += file.bytes;
  }
  const auto drop = [&](const Survey::Kernel& kernel) {
    if (!doomed.insert(folder.path_of(kernel.entry.id, "kernel")).second) return;
    left -= kernel.bytes;
    Survey::Program& program = found.programs[kernel.entry.program];
    if (--program.kernels > 0) return;
    doomed.insert(folder.path_of(kernel.entry.program, "program"));
    left -= program.bytes;
  };
  for (const Survey::Kernel& kernel : found.kernels) {
    const bool old = options.unused_for && seconds_since_1970() - kernel.entry.last_used >= options.unused_for->count();
    if (old || (options.gone_drivers && !device_for(kernel.entry.toolchain))) drop(kernel);
  }
  for (const Survey::Kernel& kernel : found.kernels) {
    if (options.bytes && left > *options.bytes) drop(kernel);
  }
  return disk_cache::remove_if(files, [&](const CacheFile& file) { return doomed.contains(file.path); });
}

KILN_INLINE Usage clear() {
  const detail::CacheFolder folder = detail::settled_folder();
  detail::Tally(folder.path()).remove();
  return detail::disk_cache::remove_if(folder.files(), [](const detail::CacheFile&) { return true; });
}

}  // namespace kiln::cache
