// What a chain's kernel asks of the hand-written code that fetches its operands and multiplies them.
//
// A work-item has OWN_ROWS vectors of rows, OWN_COLUMNS of each tile's columns, and a share of each sink's results. The
// unit says which, by the macros ROW(r), FIRST_COLUMN + COLUMN_GAP(c), and FEATURE(f). The two sides meet in arrays
// of the type `Rows`:
//
//   sourceK[c][r]   the unit's products, for the tile that starts at `first_column`
//   termK[c][r]     what the chain's code makes of those, for sink K
//   totalK[f][r]    to which the unit adds the terms times the sink's factor
#pragma once

#include <string>
#include <vector>

#include "../chain/tiles.hpp"
#include "writer.hpp"

namespace kiln::detail {

/// An operand in global memory.
struct OperandText {
  const Chain::Operand& operand;
  std::string name;  // of the pointer to this batch's matrix
  std::string line_stride, term_stride;
};

struct UnitRequest {
  const Chain& chain;
  std::vector<OperandText> row_operands, column_operands;
  std::string rows, columns;  // the chain's extent
};

struct UnitText {
  std::vector<std::pair<std::string, std::string>> macros;
  std::string start;          // of a job
  std::string start_sweep;    // whose first tile is `tile`
  std::string start_sources;  // of a step. The next is `next_tile`, if that is below `tiles`
  std::string finish_sources;
  std::string sinks;
};

/// Plain OpenCL, for any device.
KILN_INLINE UnitText portable_unit(Writer& out, const UnitRequest& request);

/// NVIDIA's tensor cores. It keeps two tiles in local memory, of which `stage` is the present one.
KILN_INLINE UnitText tensor_unit(Writer& out, const UnitRequest& request);

}  // namespace kiln::detail
