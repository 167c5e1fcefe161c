// Arrays by name, as a file or a module has them, and what to say of a name that is not among them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "../core/array.hpp"

namespace kiln {

/// A std::map whose at() throws an Error with the name that it lacks, and the nearest that it has.
class NamedArrays : public std::map<std::string, Array> {
 public:
  using map::map;
  NamedArrays() = default;
  NamedArrays(map arrays) : map(std::move(arrays)) {}

  KILN_INLINE const Array& at(const std::string& name) const;
  Array& at(const std::string& name) { return const_cast<Array&>(std::as_const(*this).at(name)); }
};

namespace detail {

/// Such as `. The nearest names are "a", "b", "c".`, to end a sentence about `name`. Empty if there are no `others`.
KILN_INLINE std::string nearest_names(std::string_view name, const std::vector<std::string>& others);

template <class Value>
std::vector<std::string> names_in(const std::map<std::string, Value>& named) {
  std::vector<std::string> names;
  for (const auto& item : named) names.push_back(item.first);
  return names;
}

}  // namespace detail
}  // namespace kiln
