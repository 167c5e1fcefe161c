// Kernels that compute each position on its own.
#pragma once

#include "writer.hpp"

namespace kiln::detail {

KILN_INLINE void write_map(Writer& out, const Section& section);

/// The length of the rows into which a CPU cuts a map, so that its vectors are runs in as many accesses as can be.
KILN_INLINE Size line_length(const Section& section, Size positions);

}  // namespace kiln::detail
