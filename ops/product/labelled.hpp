// Sums of products of arrays whose axes have labels: what einsum, tensordot and vecdot come down to.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "../core/array.hpp"
#include "labels.hpp"

namespace kiln::detail {

struct Labelled {
  Array array;
  Labels labels;
};

/// The product of the operands, summed over each label that `result` lacks. An operand has a label for each axis, and
/// one that it repeats takes a diagonal. The caller has checked that a label's sizes agree, or are 1.
KILN_INLINE Array sum_of_products(std::string_view op, const std::vector<Labelled>& operands, const Labels& result);

/// For errors: "[2, 3], [3] and []".
KILN_INLINE std::string shapes_text(const Arrays& arrays);

}  // namespace kiln::detail
