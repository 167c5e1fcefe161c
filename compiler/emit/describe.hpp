// What people see of a kernel: its name, and the expression that it computes.
#pragma once

#include <span>

#include "writer.hpp"

namespace kiln::detail {

/// After the kernel's text is written, so that the expression can use its parameters' names.
KILN_INLINE void describe(Writer& out, std::span<const Section> sections);

}  // namespace kiln::detail
