// The kinds of program that a sweep draws.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "program.hpp"

namespace bench::sweep {

/// They take turns, so a program's number gives its kind.
std::vector<std::string> kind_names();
std::string kind_of(int number);

/// It depends on nothing but these arguments, and needs no device.
Program draw(uint64_t seed, int number, int64_t most_elements);

}  // namespace bench::sweep
