// Starting the work that arrays stand for, waiting for it, and seeing what it would be.
#pragma once

#include <string>

#include "array.hpp"

namespace kiln {

/// Plans all of these together, enqueues the kernels, and returns without waiting.
KILN_INLINE void eval(const Arrays& arrays);

namespace detail {

/// A run of arrays that eval() was given.
inline std::span<const Array> span_of(const Array& array) { return {&array, 1}; }
inline std::span<const Array> span_of(const Arrays& arrays) { return arrays; }
KILN_INLINE Scratch<Node*> roots_of(std::initializer_list<std::span<const Array>> runs);
KILN_INLINE void eval_all(std::initializer_list<std::span<const Array>> runs);

}  // namespace detail

template <class... A>
  requires((std::same_as<A, Array> || std::same_as<A, Arrays>) && ...)
void eval(const A&... arrays) {
  detail::eval_all({detail::span_of(arrays)...});
}

/// Waits for what is enqueued, and evaluates nothing. Write kiln::sync(): POSIX has one too.
KILN_INLINE void sync();

/// The kernels that eval() would launch, and why each one ends.
KILN_INLINE std::string explain(const Arrays& arrays);

/// The same for Graphviz, with a cluster for each kernel.
KILN_INLINE std::string explain_graphviz(const Arrays& arrays);

/// An array with about so many pending operations behind it is evaluated as it is made. At first 32,768.
KILN_INLINE void set_pending_limit(int64_t operations);

}  // namespace kiln
