// What people see of a kernel: its name, and the expression that it computes.
#pragma once

#include "writer.hpp"

namespace kiln::detail {

/// After the kernel's text is written, so that the expression can use its parameters' names.
KILN_INLINE void describe(Writer& out, const Section& section);

/// A section's formulas, one a line.
KILN_INLINE std::string formulas(Writer& out, const Section& section);

}  // namespace kiln::detail
