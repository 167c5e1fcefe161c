// std::ranges::stable_sort, with one sort of positions behind all uses. Each use of the standard's makes some
// eighty functions, which every header-only program would compile.
#pragma once

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

#include "linkage.hpp"

namespace kiln::detail {

/// For each of `count` items, its position once they are sorted. Equal ones keep their order.
KILN_INLINE std::vector<size_t> sorted_positions(size_t count, const void* context,
                                                 bool (*precedes)(const void* context, size_t a, size_t b));

template <class Items, class Less = std::less<>, class Key = std::identity>
void sort_stably(Items& items, Less less = {}, Key key = {}) {
  const auto precedes = [&](size_t a, size_t b) {
    return less(std::invoke(key, items[a]), std::invoke(key, items[b]));
  };
  std::vector<size_t> positions = sorted_positions(items.size(), &precedes, [](const void* erased, size_t a, size_t b) {
    return (*static_cast<decltype(&precedes)>(erased))(a, b);
  });
  for (size_t k = 0; k < items.size(); ++k) {
    while (positions[k] != k) {
      const size_t to = positions[k];
      std::swap(items[k], items[to]);
      std::swap(positions[k], positions[to]);
    }
  }
}

}  // namespace kiln::detail
