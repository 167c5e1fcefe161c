// The gradient of a scan is a scan in the other direction.
//
// Its body is the derivative of the forward body, which it replays from the saved carries; only products are saved
// rather than recomputed. A weight's gradient is a sum of products over the steps, so the loop only stacks their
// factors, and one large product follows it. The rows that the steps take from a table likewise become one scatter.
#pragma once

#include "../core/rule.hpp"
#include "body.hpp"

namespace kiln::detail {

KILN_INLINE Arrays scan_derivative(const std::shared_ptr<const Body>& body, const Backward& back);

}  // namespace kiln::detail
