// Device memory, measured and limited for a scope.
#pragma once

#include <kiln/kiln.hpp>
#include <optional>
#include <vector>

namespace kiln::test {

inline constexpr int64_t mib = 1 << 20;

/// Measures the memory that is taken from here on, and may limit it.
struct Room {
  explicit Room(std::optional<int64_t> bytes = {}) {
    reset_stats();
    if (bytes) set_memory_limit(before + *bytes);
  }
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room() { set_memory_limit(outer); }
  int64_t peak() const { return stats().peak_bytes - before; }

  int64_t before = stats().bytes_in_use;
  std::optional<int64_t> outer = memory_limit();
};

/// Uploaded, where full() would be lazy.
inline Array filled(const Shape& shape, float value) { return array(std::vector(shape.elements(), value), shape); }

}  // namespace kiln::test
