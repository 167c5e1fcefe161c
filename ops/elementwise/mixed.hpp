// Element-wise operations on operands that their common dtype cannot hold: f16 times 65536, or i64 beside a float. The
// result has that dtype, but the operands are never narrowed to it.
//
// Each is composed of operations on operands that do fit. Which ones is settled here, from a number's value, since a
// plan knows no scalar's value.
#pragma once

#include <span>
#include <string_view>

#include "../../compiler/graph/op.hpp"
#include "../core/array.hpp"

namespace kiln::detail {

/// The result of `op`, whose operands promote to `dtype`; or no value, if casting them to it does no harm.
KILN_INLINE Array apply_mixed(Op op, std::string_view name, std::span<const Array* const> operands, DType dtype);

}  // namespace kiln::detail
