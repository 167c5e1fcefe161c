// Puts a hand-written unit between its two ends: how an operand is loaded, and what becomes of a result.
#pragma once

#include "writer.hpp"

namespace kiln::detail {

KILN_INLINE void write_product(Writer& out, const Section& section, const Product& product);

}  // namespace kiln::detail
