// Shares a loop among the host's cores, so that a large result can be checked whole in about a second.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

namespace bench::host {

/// Calls `body` for each number from `first` up to `end`. One call takes about `cost` operations.
inline void in_parallel(size_t first, size_t end, size_t cost, const std::function<void(size_t)>& body) {
  constexpr size_t worth_a_thread = 1 << 21;
  const size_t count = end - first, cores = std::max(std::thread::hardware_concurrency(), 1U);
  const size_t shares = std::clamp<size_t>(count * cost / worth_a_thread, 1, cores);
  const auto run = [&](size_t share) {
    for (size_t i = count * share / shares; i < count * (share + 1) / shares; ++i) body(first + i);
  };
  std::vector<std::thread> threads;
  for (size_t share = 1; share < shares; ++share) threads.emplace_back(run, share);
  run(0);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace bench::host
