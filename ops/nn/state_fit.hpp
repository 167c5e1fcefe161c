// Whether a saved state fits a module or an optimiser: in its keys, its shapes, and the range of its numbers.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "../../compiler/graph/routine.hpp"
#include "../core/array.hpp"

namespace kiln::detail {

/// Throws, naming `what` and the key, unless both have the same keys, the same shapes, and floats in the same places.
KILN_INLINE void check_fit(std::string_view what, const std::map<std::string, ArrayType>& given,
                           const std::map<std::string, Array>& expected);

/// Throws TypeError, naming the key, if one of the elements would wrap or become infinite as a `to`. Rounding is no
/// fault.
KILN_INLINE void check_range(std::string_view key, std::span<const std::byte> elements, DType from, DType to);

/// `given`, cast to the dtypes of `expected`, after both checks. It waits only for the arrays that narrow.
KILN_INLINE std::map<std::string, Array> fit_state(std::string_view what, const std::map<std::string, Array>& given,
                                                   const std::map<std::string, Array>& expected);

}  // namespace kiln::detail
