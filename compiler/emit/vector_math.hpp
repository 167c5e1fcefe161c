// Kiln's own f32 functions. They serve on drivers whose builtins are slow, or give other bits at another vector width,
// as those for CPUs do. One that beats a GPU's builtin too serves on every device.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../base/linkage.hpp"

namespace kiln::detail {

/// The helpers, dependencies first, that define `kiln_<name>_f32x<width>`: OpenCL's function `name` on float<width>,
/// for a width of 1 (plain float), 2, 4, 8 or 16. Empty if Kiln has no function of that name.
KILN_INLINE std::vector<std::string> own_function(std::string_view name, int width);

/// Whether that function also serves a target that does not ask for `own_math`.
KILN_INLINE bool is_own_everywhere(std::string_view name);

}  // namespace kiln::detail
