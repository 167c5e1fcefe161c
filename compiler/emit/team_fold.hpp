// Folding what the lanes of a vector, or the members of a team, hold. The order is fixed, so the bits are too.
#pragma once

#include <string>

#include "arithmetic.hpp"

namespace kiln::detail {

/// Writes a tree over the lanes of `vector`, and gives the scalar.
KILN_INLINE std::string fold_lanes(Writer& out, Op op, const Register& vector, int width);

/// An expression that gives each of `team` work-items, `spacing` apart, the fold of their values. Every work-item of
/// the group must reach it.
KILN_INLINE std::string fold_team(Writer& out, Op op, const Register& value, int width, int team, int spacing);

/// Makes room for values of up to `bytes` in each work-item.
KILN_INLINE void declare_fold_scratch(Writer& out, int bytes);

}  // namespace kiln::detail
