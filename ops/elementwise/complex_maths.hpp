// The maths functions of a complex argument, with the branch cuts, signed zeros and infinities of the array API
// standard. Roots, tanh and the inverse functions use the identities in Kahan's "Branch cuts for complex elementary
// functions", in which nothing cancels.
#pragma once

#include <optional>

#include "../../compiler/graph/op.hpp"
#include "../core/array.hpp"

namespace kiln::detail {

/// x + iy, in f32 or f64.
struct Cartesian {
  Array x, y;
};

/// Nothing, if `op` is none of them.
KILN_INLINE std::optional<Cartesian> complex_function(Op op, const Cartesian& z);

/// The derivative of one of them at `z`, where it has this `value`.
KILN_INLINE Array complex_slope(Op op, const Array& z, const Array& value);

}  // namespace kiln::detail
