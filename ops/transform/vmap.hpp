// A function of one sample, applied to a whole batch.
#pragma once

#include <functional>

#include "../core/array.hpp"

namespace kiln {

/// `f` on each slice of the first axis of every input, with the results stacked. It is called once, on placeholders:
/// reading one, or using one outside, throws. What it captures is shared by all slices, and gradients reach that too.
/// Its random arrays are those that a plain loop over the slices would draw.
KILN_INLINE Arrays vmap(const std::function<Arrays(const Arrays&)>& f, const Arrays& inputs);

}  // namespace kiln
