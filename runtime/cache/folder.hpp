// The cache's files. Each is named ID.KIND, sealed with a version and a checksum, and put in place by a rename, so any
// number of processes may share the folder, and any of them may be killed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

inline constexpr int cache_format = 1;

/// `payload` after the line "kiln KIND VERSION CHECKSUM".
KILN_INLINE std::string seal(std::string_view kind, std::string_view payload);

/// The payload of a sealed file; nothing if it cannot be read, is damaged, or is of another kind or version.
KILN_INLINE std::optional<std::string> read_sealed(std::istream& in, std::string_view kind);

struct CacheFile {
  std::filesystem::path path;
  std::string id;
  std::string kind;  // kernel, program, setting, or partial for a write that has not ended
  int64_t bytes;
  std::filesystem::file_time_type used;
};

/// No member throws for a fault of the disk: a cache that cannot be used is a cache that misses.
class CacheFolder {
 public:
  /// Kiln's own folder inside `cache_dir`, which may be one that holds other things.
  KILN_INLINE explicit CacheFolder(const std::filesystem::path& cache_dir);

  /// The folder in cache_dir(), made if need be. Nothing if the cache is off, or others could write to it.
  static KILN_INLINE std::optional<CacheFolder> open();

  const std::filesystem::path& path() const { return path_; }
  KILN_INLINE std::filesystem::path path_of(std::string_view id, std::string_view kind) const;

  KILN_INLINE std::optional<std::string> read(std::string_view id, std::string_view kind) const;
  KILN_INLINE bool write(std::string_view id, std::string_view kind, std::string_view payload) const;
  KILN_INLINE void touch(std::string_view id, std::string_view kind) const;

  /// Only files that are named as Kiln names its own, the one used longest ago first.
  KILN_INLINE std::vector<CacheFile> files() const;

  /// If it holds more than `limit`, removes what was used longest ago until a tenth of that is free, so that the folder
  /// is seldom listed. Settings stay: they are small, and dear to find again.
  KILN_INLINE void keep_within(int64_t limit) const;

 private:
  KILN_INLINE bool make_private() const;

  std::filesystem::path path_;
};

}  // namespace kiln::detail
