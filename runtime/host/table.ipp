#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "../../compiler/base/format.hpp"
#include "table.hpp"
#include "text.hpp"

namespace kiln::detail {
namespace table {

/// In columns of a terminal, which fmt knows, and shows by how much it pads.
inline size_t width_of(const std::string& cell) {
  const size_t room = cell.size() + 1;
  return room + cell.size() - fmt::formatted_size("{:{}}", cell, room);
}

}  // namespace table

KILN_INLINE Table::Table(std::initializer_list<std::string_view> headings) : rows_(1) {
  for (const std::string_view heading : headings) {
    flush_left_.push_back(heading.starts_with('<'));
    rows_[0].emplace_back(heading.substr(flush_left_.back() ? 1 : 0));
  }
}

KILN_INLINE void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

KILN_INLINE std::string Table::text() const {
  std::vector<size_t> widths(flush_left_.size(), 1);
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), table::width_of(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += flush_left_[i] ? formatted("{:<{}}  ", row[i], widths[i]) : formatted("{:>{}}  ", row[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace kiln::detail
