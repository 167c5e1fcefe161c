// Keeps each part of an array on one core of a CPU, from launch to launch.
//
// A driver gives its first work-groups to whichever thread asks first. The next launch then finds its data in another
// core's cache, which may be dearer than memory. So a work-group does not take the driver's number, but claims one. The
// numbers are cut into a home for each core. A thread uses up its own home, and then helps with the next:
//
//   numbers   0 1 2 3 | 4 5 6 7 | 8 9 10 11
//   thread    a a a a | b b b a | c c  c  c          b was late
//
// Each number is claimed once, whatever the threads are, and nothing waits.
#pragma once

#include <string>
#include <string_view>

#include "../base/source_text.hpp"

namespace kiln::detail::homes {

/// The buffer of 32-bit words that all of a device's kernels share. It starts as zeros. It has each home's thread, the
/// number of homes that are used up, and what is claimed of each. A launch leaves those counts at 0.
inline constexpr int most = 256, apart = 32, used_up = most, claimed = used_up + apart, words = claimed + most * apart;

/// The work-group's number, in a kernel whose first parameter is that buffer.
inline constexpr std::string_view claim = "claim_group(homes, get_group_id(0), get_num_groups(0))";

// A thread is known by where its stack is, in MiB. To optimise this would add a twelfth to each compile.
inline constexpr std::string_view text = R"(__attribute__((noinline, optnone))
size_t claim_group(volatile global uint* homes, size_t given, size_t groups) {
  if (groups < $HOMES) return given;
  const uint thread = (uint)((size_t)&groups >> 20) + 2;
  uint home = 0;
  for (; home < $HOMES - 1; ++home) {
    const uint owner = homes[home] != 0 ? homes[home] : atomic_cmpxchg(homes + home, 0, thread);
    if (owner == 0 || owner - thread + 1 <= 2) break;
  }
  for (uint tries = 0; tries < $HOMES; ++tries, home = (home + 1) % $HOMES) {
    const size_t first = groups * home / $HOMES, count = groups * (home + 1) / $HOMES - first;
    volatile global uint* const claimed = homes + $CLAIMED + home * $APART;
    const size_t place = *claimed < count ? atomic_inc(claimed) : count;
    if (place + 1 == count && atomic_inc(homes + $USED_UP) == $HOMES - 1) {
      for (uint k = 0; k < $HOMES; ++k) homes[$CLAIMED + k * $APART] = 0;
      homes[$USED_UP] = 0;
    }
    if (place < count) return first + place;
  }
  return 0;
}
)";

inline std::string helper(int count) {
  return substitute(text, {{"$HOMES", std::to_string(count)},
                           {"$USED_UP", std::to_string(used_up)},
                           {"$CLAIMED", std::to_string(claimed)},
                           {"$APART", std::to_string(apart)}});
}

}  // namespace kiln::detail::homes
