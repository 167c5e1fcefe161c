// Fills the holes of a hand-written product: how an operand is loaded, and what becomes of a result.
#pragma once

#include "writer.hpp"

namespace kiln::detail {

KILN_INLINE void write_product(Writer& out, const Section& section, const Product& product);

}  // namespace kiln::detail
