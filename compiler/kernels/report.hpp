// How a kernel tells the host of an index out of range.
#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::detail {

/// Each check that a run makes has one of these, zeroed. The first work-item to find a bad index claims it.
struct IndexReport {
  int32_t claimed = 0;
  alignas(8) int64_t index = 0;
};

inline constexpr std::string_view report_function = R"(void report_index(global long* reports, long check, long index) {
  if (atomic_xchg((global int*)(reports + 2 * check), 1) == 0) reports[2 * check + 1] = index;
}
)";

}  // namespace kiln::detail
