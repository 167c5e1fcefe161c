// Counts of what this process has done on its devices.
#pragma once

#include <cstdint>

#include "../../compiler/base/linkage.hpp"

namespace kiln {

struct Stats {
  int64_t launches;      // a copy to or from the host is not a launch
  int64_t compiles;      // kernels built from source
  int64_t disk_hits;     // kernels loaded from the cache on disk
  int64_t bytes_in_use;  // device memory held by arrays and running work
  int64_t peak_bytes;
  int64_t copies;  // from one buffer of a device to another, by its driver
  int64_t plans;   // graphs that went through the compiler, since no earlier plan served them
};

KILN_INLINE Stats stats();

/// Zeroes the counts, and sets the peak to what is in use.
KILN_INLINE void reset_stats();

}  // namespace kiln
