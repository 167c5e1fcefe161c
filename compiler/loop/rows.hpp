// Into how many rows a loop's phases can be cut, such that no row needs what another has computed.
#pragma once

#include <vector>

#include "../fuse/section.hpp"

namespace kiln::detail {

/// Whether each of `rows` equal runs of the phases' positions reaches only its own part of `value`.
KILN_INLINE bool stays_in_row(const Graph& graph, const std::vector<Section>& phases, int value, int64_t rows);

/// All counts of rows within which the values in `on_chip` stay, in rising order. The first is 1.
KILN_INLINE std::vector<int64_t> row_counts(const Graph& graph, const std::vector<Section>& phases,
                                            const std::vector<int>& on_chip);

}  // namespace kiln::detail
