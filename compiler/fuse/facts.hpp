// What the fuser knows of each value before it places any. All of it follows from the value's inputs.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "../graph/graph.hpp"

namespace kiln::detail {

struct ValueFacts {
  static constexpr int load_cost = 2;

  bool output = false;
  int cost = load_cost;    // the additions of one element, back to what is in memory anyway
  int reduction = -1;      // a reduction that it follows from, element for element
  bool unrounded = false;  // it follows, element for element, from the f32 sums of a product of f16 or bf16
  Size held = 0;           // the bytes of other kernels' results that it keeps alive until it is computed
  bool urgent = false;     // those are so many that it is stored at once
};

/// By value. `most_gathered` is the fuser's option.
KILN_INLINE std::vector<ValueFacts> gather_facts(const Graph& graph, int64_t most_gathered);

}  // namespace kiln::detail
