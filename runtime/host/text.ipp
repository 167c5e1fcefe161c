#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <locale>
#include <sstream>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/format.hpp"
#include "text.hpp"

namespace kiln::detail {

KILN_INLINE int64_t parse_bytes(std::string_view what, std::string_view text) {
  const size_t digits = std::min(text.find_first_not_of(" 0123456789."), text.size());
  std::istringstream in{std::string(text.substr(0, digits))};
  in.imbue(std::locale::classic());
  double number = 0;
  std::string rest;
  const bool is_number = in >> number && !(in >> rest);

  const std::string unit = lower_case(text.substr(digits));
  for (const std::string prefix : {"", "k", "m", "g", "t"}) {
    const bool named = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
    if (is_number && named && number < 0x1p62) return static_cast<int64_t>(number);
    number *= 1024;
  }
  throw Error(formatted("{}: '{}' is not a size. Write one such as 4096, 512M or 1.5G.", what, text));
}

KILN_INLINE std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return formatted("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; value /= 1024) ++unit;
  return formatted("{:.{}f} {}", value, value == std::floor(value) ? 0 : 1, units[unit]);
}

KILN_INLINE std::string format_seconds(double seconds) {
  if (seconds >= 1) return formatted("{:.2f} s", seconds);
  if (seconds >= 1e-3) return formatted("{:.2f} ms", seconds * 1e3);
  return formatted("{:.1f} us", seconds * 1e6);
}

KILN_INLINE std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(", "), text.size());
    if (end > 0) items.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return items;
}

KILN_INLINE std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = std::tolower(letter, std::locale::classic());
  return lower;
}

KILN_INLINE std::filesystem::path path_from_text(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

KILN_INLINE std::string text_of(const std::filesystem::path& path) {
  const std::u8string letters = path.u8string();
  return {letters.begin(), letters.end()};
}

KILN_INLINE std::string printable(std::string_view text) {
  std::string shown;
  for (const char letter : text) {
    if (letter == '\n') {
      shown += "\\n";
    } else if (std::iscntrl(letter, std::locale::classic())) {
      shown += formatted("\\x{:02x}", static_cast<int>(letter));
    } else {
      shown += letter;
    }
  }
  return shown;
}

}  // namespace kiln::detail
