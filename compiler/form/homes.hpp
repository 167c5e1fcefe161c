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

/// The buffer of 32-bit words that all of a device's kernels share. It has the number of homes, and each home's thread.
/// From `used_up` on are the counts that a launch leaves at 0: of the homes that are used up, and what is claimed of
/// each.
inline constexpr int most = 256, apart = 32, owners = 1, used_up = most + apart, claimed = used_up + apart,
                     words = claimed + most * apart;

/// The work-group's number, in a kernel whose first parameter is that buffer.
inline constexpr std::string_view claim = "claim_group(homes, get_group_id(0), get_num_groups(0))";

// A thread is known by where its stack is, in MiB. To optimise this would add a twelfth to each compile.
inline constexpr std::string_view text = R"(__attribute__((noinline, optnone))
size_t claim_group(volatile global uint* homes, size_t given, size_t groups) {
  const uint all = homes[0], thread = (uint)((size_t)&groups >> 20) + 2;
  if (groups < all) return given;
  uint home = 0;
  for (; home < all - 1; ++home) {
    volatile global uint* const seat = homes + $OWNERS + home;
    const uint owner = *seat != 0 ? *seat : atomic_cmpxchg(seat, 0, thread);
    if (owner == 0 || owner - thread + 1 <= 2) break;
  }
  for (uint tries = 0; tries < all; ++tries, home = (home + 1) % all) {
    const size_t first = groups * home / all, count = groups * (home + 1) / all - first;
    volatile global uint* const claimed = homes + $CLAIMED + home * $APART;
    const size_t place = *claimed < count ? atomic_inc(claimed) : count;
    if (place + 1 == count && atomic_inc(homes + $USED_UP) == all - 1) {
      for (uint k = 0; k < all; ++k) homes[$CLAIMED + k * $APART] = 0;
      homes[$USED_UP] = 0;
    }
    if (place < count) return first + place;
  }
  return 0;
}
)";

inline std::string helper() {
  return substitute(text, {{"$OWNERS", std::to_string(owners)},
                           {"$USED_UP", std::to_string(used_up)},
                           {"$CLAIMED", std::to_string(claimed)},
                           {"$APART", std::to_string(apart)}});
}

}  // namespace kiln::detail::homes
