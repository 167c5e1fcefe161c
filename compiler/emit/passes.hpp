// The order of work in a kernel with reductions. A reduction needs its whole row, so what follows from it needs
// another pass over that row: a softmax takes three.
#pragma once

#include <vector>

#include "../fuse/section.hpp"

namespace kiln::detail {

/// Lists of instructions.
struct Pass {
  std::vector<int> reductions, stores;
  std::vector<int> row_values;  // that its elements use
  std::vector<int> loads;       // of elements
  std::vector<int> taken;       // element values from an earlier pass
  std::vector<int> kept;        // for a later one
  int additions = 0;            // for each element, as the op table counts them
  bool branches = false;        // it has a step for each element that may, as a maths function or a division does
};

struct Passes {
  std::vector<Pass> passes;
  std::vector<int> row_stores;
  int row_additions = 0;
  int live_words = 0;  // the most that one element carries from a pass to the next
};

/// With `keep`, an element's value is computed once; without, again in each pass that needs it.
KILN_INLINE Passes order_passes(const Section& section, bool keep);

}  // namespace kiln::detail
