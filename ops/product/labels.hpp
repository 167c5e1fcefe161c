// Labels of axes, one ASCII character each. A string of them is both an order and a set.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::detail {

using Labels = std::string;

inline constexpr size_t label_count = 128;

/// In a table with an entry for each label.
inline size_t place_of(char label) { return static_cast<unsigned char>(label); }

using LabelSizes = std::array<int64_t, label_count>;

inline bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// Those of `labels` that `others` has too, in their own order.
inline Labels among(std::string_view labels, std::string_view others) {
  Labels found;
  for (const char label : labels) {
    if (has(others, label)) found += label;
  }
  return found;
}

/// Those that it has not.
inline Labels outside(std::string_view labels, std::string_view others) {
  Labels found;
  for (const char label : labels) {
    if (!has(others, label)) found += label;
  }
  return found;
}

}  // namespace kiln::detail
