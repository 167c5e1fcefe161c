// A GPU's large maps whose operands lie by columns. A work-group reads a tile of each such operand down the columns,
// into local memory, and then computes the tile along the rows. So every access of a warp is a run in memory.
#pragma once

#include "writer.hpp"

namespace kiln::detail {

/// Writes nothing, and says so, if the section is not of that kind. Its stores are aligned for vectors of `width`.
KILN_INLINE bool write_transposing_map(Writer& out, const Section& section, int width);

}  // namespace kiln::detail
