// Grouping runs like work side by side, since it can then share launches: all of a loop's products, say, and then all
// their reductions. That keeps every product alive. Where it would take much more memory than the program needs, this
// pass goes back to the program's own order, and lets only neighbours in that order share a stage.
#pragma once

#include <optional>
#include <vector>

#include "section.hpp"

namespace kiln::detail {

/// The most bytes that the graph's own values would hold at once, if each were stored when the program made it.
KILN_INLINE int64_t eager_peak(const Graph& graph);

/// The graph as if each value had been made just before it was first needed, if that would halve a peak above `slack`.
/// A plan also serves programs that make the same values in another order, and must not pass one's waste on to them.
KILN_INLINE std::optional<Graph> in_leaner_order(const Graph& graph, int64_t slack);

struct MemoryBudget {
  int64_t peak;   // the order stays while it holds no more bytes
  int64_t batch;  // otherwise, sections that write so many bytes between them keep their order
};

/// Gives the most bytes that the sections' results then hold at once.
KILN_INLINE int64_t order_sections(const Graph& graph, std::vector<Section>& sections, MemoryBudget budget);

}  // namespace kiln::detail
