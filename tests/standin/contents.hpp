// What the stand-in driver's buffers read as: what the host wrote, until the device would have touched it, and zeros
// otherwise. So tests can read their fixtures back, and no value depends on how the compiler reuses buffers.
#pragma once

#include <CL/cl.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string>

namespace standin {

class Contents {
 public:
  void write(cl_mem buffer, size_t offset, size_t size, const void* from) {
    if (offset + size > most_bytes) return forget(buffer);
    const std::lock_guard lock(mutex_);
    std::string& bytes = written_[buffer];
    if (bytes.size() < offset + size) bytes.resize(offset + size);
    std::memcpy(bytes.data() + offset, from, size);
  }

  void read(cl_mem buffer, size_t offset, size_t size, void* to) {
    std::memset(to, 0, size);
    const std::lock_guard lock(mutex_);
    const auto found = written_.find(buffer);
    if (found != written_.end() && offset < found->second.size()) {
      found->second.copy(static_cast<char*>(to), size, offset);
    }
  }

  void forget(cl_mem buffer) {
    const std::lock_guard lock(mutex_);
    written_.erase(buffer);
  }

 private:
  static constexpr size_t most_bytes = 1 << 20;  // a larger buffer takes no memory

  std::mutex mutex_;
  std::map<cl_mem, std::string> written_;
};

/// Never destroyed, since a global array may be.
inline Contents& contents() {
  static auto* const contents = new Contents;
  return *contents;
}

}  // namespace standin
