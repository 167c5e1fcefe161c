// Trading time for memory: a gradient computes a function's inner values again, where it would have kept them.
#pragma once

#include <functional>

#include "../core/array.hpp"

namespace kiln {

/// `f(inputs)`. The function is called once, at once: the gradient repeats the operations that it made, not the call.
/// So its random arrays are the same both times, and gradients also reach what it captures.
KILN_INLINE Arrays recompute(const std::function<Arrays(const Arrays&)>& f, const Arrays& inputs);

namespace detail {

/// `x`, in a form that waits for `signal`, which broadcasts to it. What follows from that is computed late, and the
/// compiler does not take it for what follows from `x`, which would then have to be stored.
KILN_INLINE Array after(const Array& signal, const Array& x);

}  // namespace detail
}  // namespace kiln
