// A scan's body, as a kernel that runs all its steps sees it. What nothing uses is gone; scalars and views from outside
// have moved in, so they need no memory of their own; and each product is a sum of parts, which the fuser then treats
// like any other sum.
#pragma once

#include <span>
#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"
#include "recast.hpp"
#include "tiling.hpp"

namespace kiln::detail {

struct LoopBody {
  /// An input of the scan, in memory. At time t the body sees it, as the buffer `inside`, from element
  /// start + t * stride on.
  struct Source {
    int inside;
    Size start, stride;
  };
  struct Carry {
    int first, now, next;  // values: a scalar or a view of a source, a parameter, an output
  };
  struct Result {
    int number;    // among the scan's
    int output;    // among the graph's; packed results share one
    Layout where;  // from the body's elements to those of one step of that output
  };

  Graph graph;  // each output is a `place` that nothing reads: the next carries, then what is stacked
  std::vector<Source> sources;
  std::vector<Carry> carries;
  std::vector<Result> results;  // first those of the carries
};

/// Which values of the body the results in `used` need, over any number of steps.
KILN_INLINE std::vector<bool> live_values(const Loop& loop, const std::vector<int>& used);

struct ClosedBody {
  LoopBody body;
  std::vector<int> inputs;  // by source: a value of the outer graph, whose number later passes may change
};

/// The scan is a value of `outer`. Each live product must multiply by a captured matrix, and has a tile, in order.
KILN_INLINE ClosedBody close_body(const Graph& outer, const Recast& form, const std::vector<int>& used,
                                  std::span<const LoopTile> tiles);

}  // namespace kiln::detail
