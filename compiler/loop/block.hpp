// A long scan that gets no kernel of its own. A block of its steps is planned once, like any graph, and the runtime
// repeats that plan with moving windows on the sequences and the stacks. So its length costs the compiler nothing.
#pragma once

#include <string>
#include <vector>

#include "../base/linkage.hpp"
#include "../fuse/builder.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

/// No loop of fewer steps is repeated.
inline constexpr int64_t shortest_repeated = 65;

/// To the passes it is a routine. Its inputs are the first carries and then the other arrays that the steps read; its
/// results are the last carries and then the stacks. plan/repeat gives it its launches.
struct StepBlock final : Routine {
  /// A window of `graph`: where it starts in its buffer at the first turn, and how far each turn moves it.
  struct Cursor {
    int buffer;
    Size start, stride;
  };

  std::string key() const override { return name; }
  RoutinePlan plan(const std::vector<ArrayType>& /*inputs*/, const std::vector<ArrayType>& /*results*/,
                   const Target& /*target*/) const override {
    return {};
  }

  std::string name;  // of no other block in its graph
  Graph graph;       // its buffers are the inputs and then the stacks. Its outputs are one turn's share of the results
  int carries = 0;
  int64_t steps = 0, turns = 0;
  std::vector<Cursor> cursors;  // by window; first those of the stacks
};

/// The steps of a block, which leave few over. 0 if the loop had better be unrolled.
KILN_INLINE int64_t steps_in_block(const Loop& loop);

/// Adds a routine for the earliest times of `scan`, a value of `outer`: as many as make whole blocks of `steps`.
/// Returns the scan's results, or -1 for those that `used` does not need. The rest of each stack is left to be written.
KILN_INLINE std::vector<int> add_blocks(Builder& outer, const Value& scan, const std::vector<int>& used, int64_t steps);

}  // namespace kiln::detail
