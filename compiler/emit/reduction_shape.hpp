// How a reduction is spread over a device.
#pragma once

#include <algorithm>
#include <vector>

#include "../base/hardware.hpp"
#include "../base/target.hpp"
#include "../fuse/section.hpp"

namespace kiln::detail {

/// A team of work-items shares a row. Where rows lie along memory, vectors do too, and a team's members are
/// neighbours. Where rows are columns (Space::inner > 1), a vector holds neighbouring rows, and so do neighbouring
/// teams. Teams are also interleaved where only some of the arrays lie by columns.
struct ReductionShape {
  int width = 1;       // of a vector
  int team = 1;        //
  int teams = 1;       // in a work-group
  int spacing = 1;     // between a team's members, among the work-items: so many teams are interleaved
  int slots = 0;       // if not 0, each member has room for so many vectors of the row, and keeps them between passes
  int sure_slots = 0;  // those that lie inside any row that gets this shape
  int block = 1;       // on a CPU, the vectors of columns that one work-item takes

  bool loads_first = false;  // a member may ask for several turns' elements before it works on any
  bool stores_last = false;  // it does so in a pass that stores: in a joined launch, no load can pass a store

  struct Staged {
    int value;
    bool written;
  };
  std::vector<Staged> staged{};  // see row_staging.hpp
};

/// Whether a GPU takes little longer to do it than to launch it. It then gets a map's work-groups, to share a launch.
inline bool is_small(const Space& space, const Target& target) {
  constexpr int64_t most = hardware::elements_in_a_launch;
  return space.elements() <= most * target.compute_units && part_length(space) <= most;
}

KILN_INLINE ReductionShape reduction_shape(const Graph& graph, const Section& section, const Target& target);

/// The 32-bit registers in which each member of a work-group may keep its part of a row.
inline int row_words(int group_size, const Target& target) {
  return target.ptx > 0 ? std::min(hardware::unit_registers / group_size, 128) - 12
                        : hardware::portable_spare_registers;
}

/// The slots of a member that takes so many turns. Many are rounded up, so that one kernel serves several lengths.
inline Size slots_for(Size turns) { return turns <= 8 ? turns : ceil_div(turns, 4) * 4; }

/// Gives a team of known size its slots, if the row fits in so many `words` of each member.
KILN_INLINE void keep_row(ReductionShape& shape, const Section& section, int words);

}  // namespace kiln::detail
