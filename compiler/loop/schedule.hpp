// Decides whether a scan becomes one kernel, and how.
//
// The body goes through the ordinary fuser, whose sections become the phases of a step. If all that they pass to each
// other, and to the next step, stays within one of many rows, then each row can run the whole loop by itself, on chip:
// in a work-item if it is small, and otherwise in a work-group, with a barrier where there would have been a launch.
// A body that gets no kernel as it was written is recast, and tried again.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "../fuse/builder.hpp"
#include "../fuse/section.hpp"
#include "body.hpp"
#include "tiling.hpp"

namespace kiln::detail {

/// The elements of a CPU's row, unless there is no smaller one.
inline constexpr int64_t widest_cpu_row = 4096;

struct Schedule {
  LoopBody body;
  std::vector<Section> phases;  // those of one stage are independent
  int64_t rows = 1;
  int team = 1;                   // the work-items that share a row
  std::vector<int> temporaries;   // the values that phases pass to each other
  std::vector<int> prefetched;    // the sources that are copied on chip a step ahead
  std::map<int, LoopTile> tiles;  // by product
  bool terse = false;             // arguments are scarce, so sources share buffers, and their strides are constants
  std::string summary;            // for people
};

struct Scheduling {
  std::shared_ptr<const Schedule> schedule;
  std::string refusal;        // why there is none
  std::vector<int> inputs{};  // of the scan that has it
};

/// `scan` is a value of `outer`, of which the results in `used` are needed. `outer` may gain views.
KILN_INLINE Scheduling schedule_loop(Builder& outer, const Value& scan, const std::vector<int>& used,
                                     const Target& target);

}  // namespace kiln::detail
