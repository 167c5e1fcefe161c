// Reads the whole cache folder once, and tells what is sound from what is not.
#pragma once

#include <map>
#include <vector>

#include "../cache/entry.hpp"
#include "../device/device.hpp"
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

/// This machine's device of that name, with that driver.
KILN_INLINE std::optional<Device> device_for(const Toolchain& toolchain);

/// The binary of the program that holds this kernel. One that is kept as a recipe is made now, and stays a recipe if
/// its device is not here. Nothing if the file is gone.
KILN_INLINE std::optional<std::string> read_binary(const CacheFolder& folder, const CacheEntry& entry);

}  // namespace kiln::detail
