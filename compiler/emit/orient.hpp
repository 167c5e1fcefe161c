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

/// Likewise for a CPU. There short rows go by columns too, since they would leave most of a vector's lanes idle.
KILN_INLINE std::optional<Section> oriented_for_vectors(const Section& section);

/// The same map in another order, if an array lies in runs shorter than a sector, as when a transpose keeps a short
/// last axis. A warp then takes a tile of runs, and so whole sectors of every array.
KILN_INLINE std::optional<Section> in_whole_sectors(const Section& map);

/// Whether memory runs from one of the space's rows to the next, and not along them.
KILN_INLINE bool lies_across(const Layout& layout, const Space& space);

/// Whether the instruction loads or stores another element at each of the section's positions.
KILN_INLINE bool streams_elements(const Instruction& instruction, const Space& space);

}  // namespace kiln::detail
