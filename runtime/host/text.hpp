// Sizes, times and lists, as people write and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

/// Reads "4096", "16K", "1.5G" or "512MiB"; units are powers of 1024. Throws Error, naming `what`.
KILN_INLINE int64_t parse_bytes(std::string_view what, std::string_view text);

KILN_INLINE std::string format_bytes(int64_t bytes);
KILN_INLINE std::string format_seconds(double seconds);

/// The items of a list with commas or blanks between them.
KILN_INLINE std::vector<std::string> split_list(std::string_view text);

KILN_INLINE std::string lower_case(std::string_view text);

/// With control characters written as \n or \x1b, so that a name can neither break a line nor steer a terminal.
KILN_INLINE std::string printable(std::string_view text);

}  // namespace kiln::detail
