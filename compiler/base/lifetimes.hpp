// How much memory is alive at once.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>
#include <map>
#include <vector>

namespace kiln::detail {

struct Lifetime {
  int64_t bytes = 0;
  int first = INT_MAX, last = INT_MIN;  // positions in an order of work

  void touch(int time) { first = std::min(first, time), last = std::max(last, time); }
  void keep() { last = INT_MAX - 1; }
};

inline int64_t peak_of(const std::vector<Lifetime>& lifetimes) {
  std::map<int, int64_t> changes;
  for (const auto [bytes, first, last] : lifetimes) {
    if (first > last || bytes == 0) continue;
    changes[first] += bytes;
    changes[last + 1] -= bytes;
  }
  int64_t alive = 0, peak = 0;
  for (const auto& [time, change] : changes) peak = std::max(peak, alive += change);
  return peak;
}

}  // namespace kiln::detail
