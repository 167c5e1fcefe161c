// The emitter's output: a kernel with its arguments, and what it does to memory.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "../base/kernel_source.hpp"
#include "plan.hpp"

namespace kiln::detail {

struct Launch {
  std::shared_ptr<const KernelSource> source;  // which like launches share; null if there is no kernel to run
  Command command;                             // in `after`, -1 is the command before it, and so on
  std::vector<int> reads, writes;              // values; once for each part of a merged kernel

  /// Pairs of a written value and a read one that may share a buffer, if the launch has no other read of that buffer.
  std::vector<std::pair<int, int>> in_place;

  /// Pairs of a value and the one that it starts as, unless an earlier launch has started it.
  std::vector<std::pair<int, int>> bases;
};

}  // namespace kiln::detail
