// Kernels that compute each position on its own.
#pragma once

#include "writer.hpp"

namespace kiln::detail {

KILN_INLINE void write_map(Writer& out, const Section& section);

/// Cuts a matrix into a tile for each work-group, and declares the `top` and the `left` of this one's.
KILN_INLINE void locate_tile(Writer& out, Size rows, Size columns, Size tile_rows, Size tile_columns);

/// The length of the rows into which a CPU cuts a map, so that its vectors are runs in as many accesses as can be.
KILN_INLINE Size line_length(const Section& section, Size positions);

/// If an access runs through memory down the columns of some matrix of the positions, that matrix's width; else 0.
KILN_INLINE Size transposed_width(const Section& section);

}  // namespace kiln::detail
