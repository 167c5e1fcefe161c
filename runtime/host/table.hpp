// Columns of text, lined up.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "../../compiler/base/linkage.hpp"

namespace kiln::detail {

class Table {
 public:
  /// A heading that starts with '<' makes its column flush left; the others are flush right.
  KILN_INLINE Table(std::initializer_list<std::string_view> headings);

  /// Whatever a cell holds, it stays on its line.
  KILN_INLINE void add(std::vector<std::string> cells);
  KILN_INLINE std::string text() const;

 private:
  std::vector<bool> flush_left_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace kiln::detail
