// Chooses a stencil's tile, and the steps of a pass, by a model of their time.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "time_tile.hpp"

namespace kiln::detail {

/// The quickest for `steps` steps between whose ends no state is needed, if it clearly beats a pass for each.
KILN_INLINE std::optional<TimeTile> choose_time_tile(const Stencil& stencil, int steps, const Target& target);

}  // namespace kiln::detail
