// Looks into and after the kernels in cache_dir(). docs/cache.md describes the files. Nothing here touches a file that
// is not Kiln's own, and all of it may run while other processes use the cache. With the cache off, each throws.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../compiler/base/linkage.hpp"

namespace kiln::cache {

struct Entry {
  std::string id, name, kind;
  std::string device, platform, driver, options;
  std::string expression, signature, source, build_log;
  int group_size;
  int64_t bytes;  // with its share of the binary of the kernels that were built with it
  double compile_seconds;
  std::chrono::sys_seconds created, last_used;
  int64_t loads;
};

/// The sound entries, the one used last first.
KILN_INLINE std::vector<Entry> entries();

/// Throws Error unless exactly one id starts with `prefix`.
KILN_INLINE Entry find(std::string_view prefix);

/// The driver's binary of the program that holds the kernel: PTX on NVIDIA. PoCL makes it now.
KILN_INLINE std::string binary(const Entry& entry);

struct Usage {
  int64_t kernels = 0, programs = 0, bytes = 0;
};
KILN_INLINE Usage usage();

struct Damage {
  std::filesystem::path file;
  std::string what;
};
KILN_INLINE std::vector<Damage> verify();

struct PruneOptions {
  std::optional<int64_t> bytes{};                    // removes what was used longest ago until so much is left
  std::optional<std::chrono::seconds> unused_for{};  //
  bool gone_drivers = false;                         // what no device of this machine can load
};

/// Removes those, and all that is damaged. Both say what they removed.
KILN_INLINE Usage prune(const PruneOptions& options);
KILN_INLINE Usage clear();

/// Writes the sound entries as one file, and returns their number. PoCL makes its binaries now.
KILN_INLINE int64_t export_to(const std::filesystem::path& archive);

struct Imported {
  int64_t copied = 0;   // their device and driver are here
  int64_t built = 0;    // from their source, for current_device()
  int64_t skipped = 0;  // their source does not build there
};

/// Throws FileError, and changes nothing, unless all of the archive is sound and within cache_limit().
KILN_INLINE Imported import_from(const std::filesystem::path& archive);

}  // namespace kiln::cache
