// A product within a loop's kernel: one row, or on a CPU a few, by a matrix that is the same at every step.
// The kernel has declared `row`, and `me` if work-items share it.
#pragma once

#include "../loop/schedule.hpp"
#include "writer.hpp"

namespace kiln::detail {

/// Before the loop: declares and fills the registers and local memory that hold the product's weights.
KILN_INLINE void hold_weights(Writer& out, const Schedule& schedule, const Section& phase);

/// Within a step: the product and its consumers.
KILN_INLINE void write_loop_product(Writer& out, const Schedule& schedule, const Section& phase);

}  // namespace kiln::detail
