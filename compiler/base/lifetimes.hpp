// How much memory is alive at once.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>
#include <vector>

namespace kiln::detail {

struct Lifetime {
  int64_t bytes = 0;
  int first = INT_MAX, last = INT_MIN;  // positions in an order of work

  void touch(int time) { first = std::min(first, time), last = std::max(last, time); }
  void keep() { last = INT_MAX - 1; }
};

/// It takes time for each position from the first start to the last.
inline int64_t peak_of(const std::vector<Lifetime>& lifetimes) {
  Lifetime starts;
  for (const Lifetime& lifetime : lifetimes) {
    if (lifetime.first <= lifetime.last) starts.touch(lifetime.first);
  }
  if (starts.first > starts.last) return 0;
  std::vector<int64_t> changes(static_cast<size_t>(starts.last - starts.first) + 1);
  for (const auto [bytes, first, last] : lifetimes) {
    if (first > last) continue;
    changes[first - starts.first] += bytes;
    if (last < starts.last) changes[last + 1 - starts.first] -= bytes;
  }
  int64_t alive = 0, peak = 0;
  for (const int64_t change : changes) peak = std::max(peak, alive += change);
  return peak;
}

}  // namespace kiln::detail
