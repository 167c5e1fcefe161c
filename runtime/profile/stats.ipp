#pragma once

#include "counters.hpp"
#include "stats.hpp"

namespace kiln {

KILN_INLINE Stats stats() {
  const detail::Counters& now = detail::counters();
  return {now.launches, now.compiles, now.disk_hits, now.bytes_in_use, now.peak_bytes, now.copies, now.plans};
}

KILN_INLINE void reset_stats() {
  detail::Counters& now = detail::counters();
  now.launches = now.compiles = now.disk_hits = now.copies = now.plans = 0;
  now.peak_bytes = now.bytes_in_use.load();
}

}  // namespace kiln
