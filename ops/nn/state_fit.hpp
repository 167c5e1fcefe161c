// Whether a saved state fits a module or an optimiser: in its keys, its shapes, and the range of its numbers.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../../compiler/graph/routine.hpp"
#include "../core/array.hpp"
#include "module.hpp"

namespace kiln::detail {

using ArrayTypes = std::map<std::string, ArrayType>;
KILN_INLINE ArrayTypes types_of(const std::map<std::string, Array>& arrays);

/// Throws, naming `what` and every key at fault, unless both have the same shapes, floats in the same places and, if
/// `strict`, the same keys. Gives the keys that only one has.
KILN_INLINE nn::LoadResult check_fit(std::string_view what, const ArrayTypes& given,
                                     const std::map<std::string, Array>& expected, bool strict = true);

/// Which saved array goes into which field of a module. Making it checks the fit.
struct StateMatch {
  KILN_INLINE StateMatch(const ArrayTypes& saved, nn::Module& module, const nn::LoadOptions& options);

  std::vector<std::pair<std::string, Array*>> sources;  // by the saved name, in the module's order
  nn::LoadResult unmatched;
};

/// Throws TypeError, naming the key, if one of the elements would wrap or become infinite as a `to`. Rounding is no
/// fault.
KILN_INLINE void check_range(std::string_view key, std::span<const std::byte> elements, DType from, DType to);

/// `value` as a `dtype`, after check_range(). It waits only if that narrows.
KILN_INLINE Array fit_array(std::string_view key, const Array& value, DType dtype);

/// `given`, cast to the dtypes of `expected`, after both checks.
KILN_INLINE std::map<std::string, Array> fit_state(std::string_view what, const std::map<std::string, Array>& given,
                                                   const std::map<std::string, Array>& expected);

}  // namespace kiln::detail
