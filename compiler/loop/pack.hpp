// A kernel takes few arguments, and a loop may have hundreds of arrays and scalars. Packed, they are a few arrays: the
// inputs are copied side by side before the loop, and what it stacks is stacked side by side.
#pragma once

#include <vector>

#include "../base/linkage.hpp"
#include "recast.hpp"

namespace kiln::detail {

/// The same scan, on views of the packs that `outer` gains. They hold the inputs that are `live`.
KILN_INLINE Recast pack_loop(Builder& outer, Recast form, const std::vector<bool>& live);

}  // namespace kiln::detail
