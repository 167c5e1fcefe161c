// A CPU's kernel for a map. A work-item loops over a tile: long rows, or where operands disagree on their fast axis, a
// block that stays in the cache.
#pragma once

#include "lanes.hpp"
#include "writer.hpp"

namespace kiln::detail {

/// It is `repeatable` if no store can change what it loads.
KILN_INLINE void write_cpu_map(Writer& out, const Section& section, bool repeatable);

/// The loop along the last coordinate of `lanes`, for a section with several long functions, which it takes one at a
/// time. For any other it writes nothing, and says false.
KILN_INLINE bool write_in_stretches(Writer& out, const Section& section, Lanes lanes);

}  // namespace kiln::detail
