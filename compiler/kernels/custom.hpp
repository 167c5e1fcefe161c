// A user's whole kernel, as a routine.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "../base/linkage.hpp"
#include "../graph/routine.hpp"

namespace kiln::detail {

/// The fields are those of CustomKernel and its Launch. Every name is an identifier.
struct UserKernel {
  std::string name, header, body;
  std::vector<std::string> inputs, outputs, integers;
  std::vector<int64_t> values;  // of the integers
  int64_t groups;
  int group_size;
  bool zeroed;
};

KILN_INLINE std::shared_ptr<const Routine> custom_routine(UserKernel kernel);

}  // namespace kiln::detail
