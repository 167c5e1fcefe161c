// How closely the chains of a middle must keep to the unfused program's steps.
//
// Small differences do no harm to a smooth function. They do where a step jumps, as a comparison does, and where a
// value that one kernel has found meets the elements as another kernel computes them.
#pragma once

#include <cstdint>
#include <vector>

#include "../base/linkage.hpp"
#include "sweeps.hpp"

namespace kiln::detail {

struct Rounding {
  Liberty liberty;
  bool wide = false;  // f16 and bf16 stay f32
};

KILN_INLINE Rounding rounding_of(const Graph& graph, const Middle& middle, const std::vector<Sweep>& sweeps);

}  // namespace kiln::detail
