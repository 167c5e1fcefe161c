// A loop for each of many slices is one loop, whose body is done for all of them at once.
#pragma once

#include <functional>

#include "../transform/batch.hpp"
#include "body.hpp"

namespace kiln::detail {

/// The results of `body` as [count, size]. `run` gives those of the one loop.
KILN_INLINE Arrays batched_loop(const Body& body, const Batched& inputs, const std::function<Arrays(ClosedLoop)>& run);

}  // namespace kiln::detail
