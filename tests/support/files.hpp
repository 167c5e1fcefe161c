// The bytes of files that Kiln would not write, and what a test can see of the host's memory.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <fstream>
#include <kiln/kiln.hpp>
#include <optional>
#include <string>

namespace kiln::test {

inline std::string little_endian(uint64_t number, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i, number >>= 8) text += static_cast<char>(number);
  return text;
}

inline std::string npy_with(const std::string& header, const std::string& data = "") {
  return "\x93NUMPY" + little_endian(2, 2) + little_endian(header.size(), 4) + header + data;
}

inline std::string safetensors_with(const std::string& header, size_t data_bytes = 0) {
  return little_endian(header.size(), 8) + header + std::string(data_bytes, '\0');
}

inline std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                         const std::string& offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype, shape, offsets);
}

/// Lets arrays take `bytes` more than they do, until the end of the scope.
struct Headroom {
  explicit Headroom(int64_t bytes) { set_memory_limit(stats().bytes_in_use + bytes); }
  Headroom(const Headroom&) = delete;
  Headroom& operator=(const Headroom&) = delete;
  ~Headroom() { set_memory_limit(outer); }

  std::optional<int64_t> outer = memory_limit();
};

/// How far `work` raises the process's peak of resident memory, in MiB; 0 where the system does not tell.
template <class Work>
int64_t host_growth(Work work) {
  const auto peak = [] {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word;) {
      if (int64_t kib = 0; word == "VmHWM:" && status >> kib) return kib >> 10;
    }
    return int64_t{0};
  };
  std::ofstream("/proc/self/clear_refs") << "5";
  const int64_t before = peak();
  work();
  return peak() - before;
}

}  // namespace kiln::test
