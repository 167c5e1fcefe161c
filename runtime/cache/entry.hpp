// What the disk cache records of one kernel. Its program is in a file that the kernels built with it share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "../../compiler/base/kernel_source.hpp"
#include "folder.hpp"

namespace kiln::detail {

/// All but the source that decides what a binary holds.
struct Toolchain {
  std::string device, platform, driver, options;

  bool operator==(const Toolchain&) const = default;
};

/// The id of a kernel, in memory and on disk.
KILN_INLINE std::string kernel_key(const Toolchain& toolchain, const KernelSource& source);

struct CacheEntry {
  std::string id;
  Toolchain toolchain;
  KernelSource source;
  std::string program;         // the id of the program file: the digest of its payload
  std::string function;        // the kernel's name in that program
  std::string build_log;       // of the whole program
  double compile_seconds = 0;  // its share of the program's
  int64_t created = 0;         // in seconds since 1970
  int64_t last_used = 0;       //
  int64_t loads = 0;           // from the disk; processes that run at once may count as one
};

/// A program file holds the driver's binary, or else this: the text from which a driver that has a cache of its own
/// finds the program there.
KILN_INLINE std::string as_recipe(const Toolchain& toolchain, std::string_view text);

/// The text of a recipe; nothing for a binary.
KILN_INLINE std::optional<std::string_view> recipe_in(std::string_view payload);

KILN_INLINE std::string to_text(const CacheEntry& entry);

/// Nothing if the text is not an entry's.
KILN_INLINE std::optional<CacheEntry> parse_entry(std::string_view text);

KILN_INLINE std::optional<CacheEntry> read_entry(const CacheFolder& folder, std::string_view id);
KILN_INLINE bool write_entry(const CacheFolder& folder, const CacheEntry& entry);

KILN_INLINE int64_t seconds_since_1970();

}  // namespace kiln::detail
