// How the names of a saved state become those of a module, where the two were not made for each other.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "../../compiler/base/linkage.hpp"

namespace kiln::nn {

/// Gives the module's name for a saved array, or an empty one to pass that array over.
using Renaming = std::function<std::string(const std::string&)>;

/// Replaces each occurrence of the first text of a pair by the second, pair after pair.
KILN_INLINE Renaming replacing(std::vector<std::pair<std::string, std::string>> pairs);

struct LoadOptions {
  bool strict = true;    // whether a name that is missing or unexpected is an error
  std::string prefix{};  // only the saved names that begin with it count, and they lose it
  Renaming rename{};     // of what the prefix leaves
};

/// Sorted. The names are as the prefix and the renaming leave them.
struct LoadResult {
  std::vector<std::string> missing_keys, unexpected_keys;
};

}  // namespace kiln::nn
