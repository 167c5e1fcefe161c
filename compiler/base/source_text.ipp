#pragma once

#include <algorithm>

#include "source_text.hpp"

namespace kiln::detail {

namespace source_text {

inline bool in_identifier(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '$';
}

}  // namespace source_text

KILN_INLINE std::string substitute(std::string_view text,
                                   const std::map<std::string, std::string, std::less<>>& words) {
  std::string result;
  while (!text.empty()) {
    const auto length = static_cast<size_t>(std::ranges::find_if_not(text, source_text::in_identifier) - text.begin());
    const std::string_view token = text.substr(0, std::max<size_t>(length, 1));
    const auto word = words.find(token);
    result += word == words.end() ? token : word->second;
    text.remove_prefix(token.size());
  }
  return result;
}

}  // namespace kiln::detail
