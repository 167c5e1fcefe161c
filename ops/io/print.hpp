// Printing arrays, which evaluates them and waits. A large one shows three elements at each end of each axis.
#pragma once

#include <fmt/format.h>

#include <iosfwd>
#include <string>

#include "../core/array.hpp"

namespace kiln {

KILN_INLINE std::string to_string(const Array& array);
KILN_INLINE std::ostream& operator<<(std::ostream& out, const Array& array);

}  // namespace kiln

/// A format such as {:.2f} applies to each element.
template <>
struct fmt::formatter<kiln::Array> {
  constexpr auto parse(format_parse_context& context) {
    const auto* end = context.begin();
    while (end != context.end() && *end != '}') ++end;
    spec = {context.begin(), static_cast<size_t>(end - context.begin())};
    return end;
  }
  KILN_INLINE format_context::iterator format(const kiln::Array& array, format_context& context) const;

  std::string_view spec;
};
