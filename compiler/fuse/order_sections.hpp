// Grouping runs like work side by side, since it can then share launches: all of a loop's products, say, and then all
// their reductions. That keeps every product alive. Where it would take much more memory than the program needs, this
// pass goes back to the program's own order, and lets only neighbours in that order share a stage.
#pragma once

#include <vector>

#include "section.hpp"

namespace kiln::detail {

/// The most bytes that the graph's own values would hold at once, if each were stored when the program made it.
/// It is a hint: order_sections() guards the sizes of those that are stored.
KILN_INLINE int64_t eager_peak(const Graph& graph);

/// The same in the graph's own order.
KILN_INLINE int64_t postponed_peak(const Graph& graph);

struct MemoryBudget {
  int64_t peak;   // the order stays while it holds no more bytes
  int64_t batch;  // otherwise, sections that write so many bytes between them keep their order
};

struct Ordering {
  int64_t peak;  // the most bytes that the sections' results now hold at once
  bool changed;
};

KILN_INLINE Ordering order_sections(const Graph& graph, std::vector<Section>& sections, MemoryBudget budget);

}  // namespace kiln::detail
