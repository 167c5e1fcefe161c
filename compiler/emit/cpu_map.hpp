// A CPU's kernel for a map. A work-item loops over a tile: long rows, or where operands disagree on their fast axis, a
// block that stays in the cache.
#pragma once

#include "writer.hpp"

namespace kiln::detail {

/// It is `repeatable` if no store can change what it loads.
KILN_INLINE void write_cpu_map(Writer& out, const Section& section, bool repeatable);

}  // namespace kiln::detail
