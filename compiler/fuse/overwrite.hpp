// Lets a write cost only its region. A place takes over the memory of its base, so from then on nothing may read the
// base. Each read that would is settled in the cheapest of these ways:
//
//   - It reads the place instead, if no piece is there, or if the work-item that reads an element then writes it.
//   - Its section runs earlier.
//   - What it reads is saved first.
//   - The pieces are stored aside, and written a stage later.
//   - The place gets memory of its own, and the rest of the base becomes further pieces. So it does if the base is
//     still needed afterwards, or is one number that the pieces mostly cover.
//
// Where none is cheaper than a copy of the base, the reads stay as they are, and assign_buffers makes that copy.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "section.hpp"

namespace kiln::detail {

/// Adds values to the graph, after those that use them. If `sparing`, no place gets memory of its own only for speed.
/// Says whether anything changed.
KILN_INLINE bool overwrite(Graph& graph, std::vector<Section>& sections, bool sparing);

}  // namespace kiln::detail
