// Keys and checksums.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

inline constexpr size_t digest_length = 32;

/// The 128-bit XXH3 of the parts, in hexadecimal. Where one part ends and the next begins counts too.
KILN_INLINE std::string digest(std::initializer_list<std::string_view> parts);

KILN_INLINE bool is_digest(std::string_view text);

}  // namespace kiln::detail
