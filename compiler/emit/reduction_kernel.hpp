// Kernels that go by rows: reductions, with the work that leads to them and follows from them.
#pragma once

#include <string>
#include <vector>

#include "lanes.hpp"
#include "reduction_shape.hpp"

namespace kiln::detail {

KILN_INLINE void write_reduction(Writer& out, const Section& section);

/// The row that a team works on, by the names that the kernel has declared.
struct RowSite {
  std::vector<Coordinate> outer;
  std::string member;    // of the team
  std::string real{};    // false in a team that only keeps the others company at barriers; empty if there is none
  std::string part{};    // if the space has parts
  std::string column{};  // the first, if the space has columns
  bool streams = false;  // as Lanes'
  std::string room{};    // on a CPU, the number of its columns
};

/// Writes all the passes over one row.
KILN_INLINE void write_row(Writer& out, const Section& section, const ReductionShape& shape, const RowSite& site);

}  // namespace kiln::detail
