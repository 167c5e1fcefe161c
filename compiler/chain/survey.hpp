// Works out from a chain's code where its masks leave nothing to do, and where they hide nothing.
//
// A plan knows no scalar's value and no mask's contents, so the answers are code too: where(m, s, c) is -inf where m is
// false and c is -inf, its exponential is then 0, and so is any multiple of that. An infinity or a NaN that such a zero
// would have met is overlooked.
#pragma once

#include <optional>

#include "../base/linkage.hpp"
#include "chain.hpp"

namespace kiln::detail {

/// Nothing, if the chain has no mask.
KILN_INLINE std::optional<Chain::Survey> survey_of(const Chain& chain);

}  // namespace kiln::detail
