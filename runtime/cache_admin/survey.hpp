// Reads the whole cache folder once, and tells what is sound from what is not.
#pragma once

#include <map>
#include <vector>

#include "../cache/entry.hpp"
#include "disk_cache.hpp"

namespace kiln::detail {

/// The folder in cache_dir(), which need not exist, once this process's own writes are in it. Throws if the cache is
/// off.
KILN_INLINE CacheFolder settled_folder();

struct Survey {
  struct Kernel {
    CacheEntry entry;
    int64_t bytes;
  };
  struct Program {
    int64_t bytes = 0, kernels = 0;
  };
  std::vector<Kernel> kernels;              // the one used longest ago first
  std::map<std::string, Program> programs;  // by id
  std::vector<cache::Damage> damage;
};

KILN_INLINE Survey survey(const CacheFolder& folder);

/// Whether this machine has the device, with the driver.
KILN_INLINE bool is_present(const Toolchain& toolchain);

}  // namespace kiln::detail
