// Puts a hand-written unit between its two ends: how an operand is loaded, and what becomes of a result.
#pragma once

#include "../loop/schedule.hpp"
#include "writer.hpp"

namespace kiln::detail {

KILN_INLINE void write_product(Writer& out, const Section& section, const Product& product);

/// The ends of a loop's product. The kernel has declared `row`. The result refers to all three arguments.
KILN_INLINE HeldProduct held_product(Writer& out, const Schedule& schedule, const Section& phase);

}  // namespace kiln::detail
