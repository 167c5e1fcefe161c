// Folding what the lanes of a vector, or the members of a team, hold. The order is fixed, so the bits are too.
#pragma once

#include <string>
#include <vector>

#include "arithmetic.hpp"

namespace kiln::detail {

/// The expression for one more term of a fold.
KILN_INLINE std::string fold_step(Writer& out, Op op, const Register& total, const std::string& term, int width);

/// Writes a tree over the lanes of `vector`, and gives the scalar.
KILN_INLINE std::string fold_lanes(Writer& out, Op op, const Register& vector, int width);

/// An expression that gives each of `team` work-items, `spacing` apart, the fold of their values. Every work-item of
/// the group must reach it.
KILN_INLINE std::string fold_team(Writer& out, Op op, const Register& value, int width, int team, int spacing);

/// A work-item's share of a fold.
struct Share {
  Op op;
  Register value;
};

/// As fold_team() of each, but the shares cross local memory together where they can, and so wait at fewer barriers.
KILN_INLINE std::vector<std::string> fold_shares(Writer& out, const std::vector<Share>& shares, int width, int team,
                                                 int spacing);

/// Makes room for values of up to `bytes` in each work-item.
KILN_INLINE void declare_fold_scratch(Writer& out, int bytes);

}  // namespace kiln::detail
