#pragma once

#include <algorithm>
#include <numeric>

#include "sort_stably.hpp"

namespace kiln::detail {

KILN_INLINE std::vector<size_t> sorted_positions(size_t count, const void* context,
                                                 bool (*precedes)(const void* context, size_t a, size_t b)) {
  std::vector<size_t> order(count), positions(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return precedes(context, a, b); });
  for (size_t k = 0; k < count; ++k) positions[order[k]] = k;
  return positions;
}

}  // namespace kiln::detail
