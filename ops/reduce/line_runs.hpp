// A fold that needs another's result, as a variance needs the mean, takes a second pass. Over a line that does not stay
// on chip, that reads memory again. So such a line is cut into runs that do stay there. Each run takes both passes by
// itself, and their results are then merged.
#pragma once

#include <cstdint>
#include <optional>

#include "../core/array.hpp"

namespace kiln::detail {

/// Whether each pass along `axes` would read `x` from memory.
KILN_INLINE bool is_read_again(const Array& x, const Axes& axes);

struct LineRuns {
  /// Nothing if whole lines are as good, or no length of a run divides theirs.
  KILN_INLINE static std::optional<LineRuns> of(const Array& x, const Axes& axes);

  /// The results of whole lines, in a shape that broadcasts against those of the runs.
  KILN_INLINE Array of_lines(const Array& kept) const;

  int64_t length() const { return terms.shape()[along]; }

  static constexpr int across = 1, along = 2;  // axes of the terms
  Array terms;                                 // [outer, runs, length, inner]
};

}  // namespace kiln::detail
