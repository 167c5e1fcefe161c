// The live values behind stats().
#pragma once

#include <atomic>
#include <cstdint>

namespace kiln::detail {

struct Counters {
  std::atomic<int64_t> launches = 0, compiles = 0, disk_hits = 0, bytes_in_use = 0, peak_bytes = 0;
  std::atomic<int64_t> copies = 0, plans = 0;

  /// Adds to the bytes in use.
  void use(int64_t bytes) {
    const int64_t now = bytes_in_use += bytes;
    int64_t peak = peak_bytes;
    while (now > peak && !peak_bytes.compare_exchange_weak(peak, now)) {
    }
  }
};

inline Counters& counters() {
  static constinit Counters counters;
  return counters;
}

}  // namespace kiln::detail
