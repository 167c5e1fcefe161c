// The part of `kiln tune` that is not about products. A winner is an item of KILN_TARGET.
#pragma once

#include "timing.hpp"

namespace kiln::tool {

struct TunedShapes {
  Finding maps;  // the width of their vectors
  Finding rows;  // the size of their teams
};

TunedShapes tune_shapes(Device device);

}  // namespace kiln::tool
