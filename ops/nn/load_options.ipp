#pragma once

#include "../../compiler/base/error.hpp"
#include "load_options.hpp"

namespace kiln::nn {

KILN_INLINE Renaming replacing(std::vector<std::pair<std::string, std::string>> pairs) {
  for (const auto& pair : pairs) {
    if (pair.first.empty()) throw Error("replacing: the text to replace is empty.");
  }
  return [pairs = std::move(pairs)](std::string name) {
    for (const auto& [from, to] : pairs) {
      for (size_t at = name.find(from); at != std::string::npos; at = name.find(from, at + to.size()))
        name.replace(at, from.size(), to);
    }
    return name;
  };
}

}  // namespace kiln::nn
