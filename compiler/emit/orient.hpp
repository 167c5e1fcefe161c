// A fold's space is laid out as the program saw its array, which may be a transpose of what lies in memory. Neither the
// order of the rows nor that of a row's terms is promised, so a kernel takes both in the order that suits memory.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../fuse/section.hpp"

namespace kiln::detail {

/// The same section over another space, if that follows memory better. It goes by columns if all its large arrays run
/// from one row to the next. If only some do, it goes by rows, and those that are neighbours there follow each other.
KILN_INLINE std::optional<Section> oriented(const Section& section);

/// Whether the instruction loads or stores another element at each of the section's positions.
KILN_INLINE bool streams_elements(const Instruction& instruction, const Space& space);

}  // namespace kiln::detail
