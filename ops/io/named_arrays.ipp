#pragma once

#include <algorithm>

#include "../../compiler/base/format.hpp"
#include "named_arrays.hpp"
#include "stored_array.hpp"

namespace kiln {
namespace detail::naming {

/// Levenshtein's distance, but a whole prefix such as "model.decoder." counts as one edit.
inline size_t edits_between(std::string_view a, std::string_view b) {
  constexpr size_t longest = 200;  // the time is the product of the lengths, which a file chooses
  for (std::string_view* name : {&a, &b}) name->remove_prefix(name->size() - std::min(name->size(), longest));

  std::vector<size_t> row(b.size() + 1);
  for (size_t j = 0; j < b.size(); ++j) row[j + 1] = b[j] == '.' ? 1 : row[j] + 1;
  for (const char letter : a) {
    size_t diagonal = std::exchange(row[0], letter == '.' ? 1 : row[0] + 1);
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t least = std::min({diagonal + (letter == b[j] ? 0 : 1), row[j] + 1, row[j + 1] + 1});
      diagonal = std::exchange(row[j + 1], least);
    }
  }
  return row.back();
}

}  // namespace detail::naming

KILN_INLINE std::string detail::nearest_names(std::string_view name, const std::vector<std::string>& others) {
  constexpr size_t most = 3;
  std::multimap<size_t, std::string_view> nearest;
  for (const std::string& other : others) {
    nearest.emplace(naming::edits_between(name, other), other);
    if (nearest.size() > most) nearest.erase(std::prev(nearest.end()));
  }
  if (nearest.empty()) return {};
  std::vector<std::string> shown;
  for (const auto& item : nearest) shown.push_back(excerpt(item.second));
  return detail::formatted(". The nearest {} {}.", shown.size() == 1 ? "name is" : "names are", fmt::join(shown, ", "));
}

KILN_INLINE const Array& NamedArrays::at(const std::string& name) const {
  using namespace detail;
  if (const auto found = find(name); found != end()) return found->second;
  throw Error(detail::formatted("at: there is no array {}{}", excerpt(name), nearest_names(name, names_in(*this))));
}

}  // namespace kiln
