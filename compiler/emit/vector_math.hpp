// Kiln's own f32 functions, for CPU drivers whose builtins are slow, or give other bits at another vector width.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../base/linkage.hpp"

namespace kiln::detail {

/// The helpers, dependencies first, that define `kiln_<name>_f32x<width>`: OpenCL's function `name` on float<width>,
/// for a width of 1 (plain float), 2, 4, 8 or 16. Empty if Kiln has no function of that name.
KILN_INLINE std::vector<std::string> own_function(std::string_view name, int width);

}  // namespace kiln::detail
