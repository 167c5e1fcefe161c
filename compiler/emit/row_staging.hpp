// Rows of 3 or 10 elements fit no team: its members would idle, and write parts of sectors. So each work-item takes a
// whole row, and the work-group moves its rows between global and local memory together, as one run.
#pragma once

#include <string>
#include <vector>

#include "reduction_shape.hpp"
#include "writer.hpp"

namespace kiln::detail {

class RowStaging {
 public:
  /// Brings in what the shape stages, and has the writer find it in local memory. It uses the kernel's `me`, `real` and
  /// `group`.
  KILN_INLINE RowStaging(Writer& out, const Section& section, const ReductionShape& shape);

  /// Sends out what the rows have stored.
  KILN_INLINE void finish();

 private:
  struct Tile {
    std::string type, local, global;  // the type is that of a vector
  };

  KILN_INLINE void copy(const std::vector<Tile>& tiles, bool out);

  Writer& out_;
  const ReductionShape& shape_;
  std::string first_, count_;  // of the work-group's vectors
  std::vector<Tile> stored_;
};

}  // namespace kiln::detail
