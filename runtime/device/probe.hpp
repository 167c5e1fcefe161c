// Finds out by trying what a driver does: a small kernel must build, run and give the right answer.
#pragma once

#include <optional>
#include <string>

#include "../../compiler/base/kernel_source.hpp"
#include "../opencl/device_info.hpp"
#include "../opencl/driver.hpp"

namespace kiln::detail {

struct Probe {
  static constexpr int most_items = 128;  // in its one work-group
  static constexpr int words = 512;       // in `out`, all zero at first. Those past `most_items` are free for its use
  static constexpr int passed = 0, failed = 1;

  /// Sets `answer` to the number of the neighbouring work-item, `id ^ 1`; or to -n, which makes n the outcome.
  std::string body;
  std::string helpers{};
  bool needs_sm_90a = false;

  KILN_INLINE KernelSource source() const;

  /// Gives the outcome. Throws BuildError, or whatever else the driver answers.
  KILN_INLINE int run(const Queue& queue) const;

  /// An outcome holds for one text, device and driver. The process keeps it, and so does the disk cache.
  KILN_INLINE std::optional<int> recall(const DeviceInfo& device) const;
  KILN_INLINE int remember(const DeviceInfo& device, int outcome) const;
};

}  // namespace kiln::detail
