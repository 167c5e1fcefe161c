// Sizes, times, lists and paths, as people write and read them.
#pragma once

#include <cstdint>
#include <filesystem>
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

/// Kiln's text is UTF-8. A path's own conversions may take another encoding on Windows.
KILN_INLINE std::filesystem::path path_from_text(std::string_view text);
KILN_INLINE std::string text_of(const std::filesystem::path& path);

/// With control characters written as \n or \x1b, so that a name can neither break a line nor steer a terminal.
KILN_INLINE std::string printable(std::string_view text);

}  // namespace kiln::detail
