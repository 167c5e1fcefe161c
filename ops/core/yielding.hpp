// For the functions with names that programs often give their own, such as trace() and gradient().
#pragma once

#include <concepts>

#include "array.hpp"

namespace kiln::detail {

/// A parameter that takes whatever an Array does, but only by a conversion. So a program's own overload for arrays is
/// the better match, even if it is a template, and one that needs a conversion too is ambiguous.
struct Yielding : Array {
  template <std::convertible_to<Array> T>
  Yielding(const T& value) : Array(value) {}
};

}  // namespace kiln::detail
