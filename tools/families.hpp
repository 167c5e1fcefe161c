// A small program for each family of kernels, and what the host makes of the same numbers.
#pragma once

#include <kiln/kiln.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::tool {

struct Trial {
  Array result;
  std::vector<double> expected;
  double tolerance = 0;  // of each element, as a share of its size or of 1, whichever is more
};

struct Family {
  std::string_view name;
  std::vector<Trial> (*trials)();  // on the current device
  bool needs_f64 = false;
};

std::span<const Family> kernel_families();

/// Runs the family, and describes the first wrong element. Empty if there is none.
std::string first_mistake(const Family& family);

}  // namespace kiln::tool
