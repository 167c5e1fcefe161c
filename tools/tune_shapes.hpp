// The part of `kiln tune` that is not about products. A winner is an item of KILN_TARGET.
#pragma once

#include "timing.hpp"

namespace kiln::tool {

/// The width of a map's vectors.
Finding tune_maps(Device device);

/// The size of a row's team.
Finding tune_rows(Device device);

}  // namespace kiln::tool
