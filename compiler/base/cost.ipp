#pragma once

#include <algorithm>

#include "cost.hpp"
#include "format.hpp"
#include "hardware.hpp"

namespace kiln::detail {

// One work-group moves memory while another computes, so the slower of the two counts in full. The other, and the
// waits, count as far as too few work-groups fit a compute unit to hide them.
KILN_INLINE Size cost(const Summary& work, const Target& target) {
  const int bytes_a_cycle = hardware::memory_bytes_a_cycle(target.gpu) * (work.cached ? hardware::cache_speedup : 1);
  const Size units = clamped(work.groups, 1, target.compute_units);
  const Size moving = work.bytes / bytes_a_cycle / units,
             computing = work.operations / hardware::lanes(target.gpu) / units;
  Size exposed = work.passes * (target.gpu ? hardware::load_cycles : 0);
  if (work.group_items > 0) {
    const int items = std::min(hardware::unit_registers / std::max(work.registers, 1), hardware::resident_items);
    const Size each = work.groups / units;
    exposed = (lesser(moving, computing) + each * exposed) / clamped(each, 1, std::max(items / work.group_items, 1));
  }
  const Size cycles = work.launches * hardware::launch_cost(target).cycles + greater(moving, computing) + exposed;
  return cycles * 10 / hardware::cycles_in_10_nanoseconds(target.gpu);
}

KILN_INLINE int64_t bytes_moved_in(int64_t nanoseconds, const Target& target) {
  const int64_t cycles = nanoseconds * hardware::cycles_in_10_nanoseconds(target.gpu) / 10;
  return cycles * hardware::memory_bytes_a_cycle(target.gpu) * target.compute_units;
}

KILN_INLINE int64_t scattered_in_a_launch(const Target& target) {
  return bytes_moved_in(cost({.launches = 1}, target), target) / hardware::sector_bytes;
}

KILN_INLINE std::string cost_as_text(Size nanoseconds) {
  const int64_t tenths = (hint(nanoseconds) + 50) / 100;
  return formatted("{}.{} us", tenths / 10, tenths % 10);
}

}  // namespace kiln::detail
