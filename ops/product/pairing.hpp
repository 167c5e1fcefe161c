// The order in which to multiply several arrays, two at a time. It can change the work by many powers of ten.
#pragma once

#include <cstddef>
#include <vector>

#include "../../compiler/base/linkage.hpp"
#include "labels.hpp"

namespace kiln::detail {

/// Two places in a list of operands. Their product takes the first, and the second, which is later, is removed.
struct Pairing {
  size_t first, second;
};

/// The steps that leave one operand. For up to six they take the fewest multiplications and stores; for more, the first
/// steps are greedy. There are at most 64 labels, and each is in two operands or in the result.
KILN_INLINE std::vector<Pairing> cheap_pairings(const std::vector<Labels>& operands, const Labels& result,
                                                const LabelSizes& sizes);

}  // namespace kiln::detail
