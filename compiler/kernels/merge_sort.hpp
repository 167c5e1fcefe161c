// Sorting by unsigned keys, for argsort and for scatters.
//
// What is sorted is the item (key, position). No two are equal, so every method gives the one stable order.
#pragma once

#include <optional>
#include <string>

#include "routine_source.hpp"

namespace kiln::detail {

/// The lines of an array [outer, n, inner] along its middle axis, each to be sorted.
struct SortJob {
  RoutineArgument input;
  DType dtype = u32;
  Size outer = 1, n = 1, inner = 1;
  std::string name;    // ends the name of the kernel that reads the input
  std::string key;     // OpenCL C for the key of the element `x`; it may use `parameter`. Empty if `x` is an item
  Size parameter = 0;  //
  Size key_bits = 32;  // every key is below 2^key_bits
  /// Where the sorted positions go, as i64 [outer, inner, kept].
  std::optional<RoutineArgument> order{};
  Size kept = n;
  /// Otherwise, where the sorted items go. By default that is scratch memory.
  std::optional<RoutineArgument> items{};
};

/// Adds the launches of `job`. Without an `order`, the buffer returned holds the sorted items, [outer, inner, n].
KILN_INLINE RoutineArgument add_sort(RoutinePlan& plan, const SortJob& job, const Target& target);

/// Defines ITEM, the type of `job`'s items, with KEY(item), POSITION(item), LESS(a, b), and LAST,
/// which no item follows.
KILN_INLINE void define_items(RoutineSource& source, const SortJob& job);

/// The same, and INPUT, with KEY_OF(x) and POSITION_OF(x, j) of element j of a line, for MAKE_ITEM(key, position).
KILN_INLINE void define_input(RoutineSource& source, const SortJob& job);

KILN_INLINE int64_t item_bytes(const SortJob& job);

}  // namespace kiln::detail
