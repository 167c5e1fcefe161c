// Joining arrays. The parts are computed straight into the buffer of the whole.
#pragma once

#include "../core/array.hpp"

namespace kiln {

KILN_INLINE Array concat(const Arrays& parts, int axis = 0);
KILN_INLINE Array stack(const Arrays& parts, int axis = 0);

}  // namespace kiln
