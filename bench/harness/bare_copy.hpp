// The plain copies of floats that are the yardstick for memory, and for a launch.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace bench {

struct CopyShape {
  size_t width;  // floats in a load
  size_t loads;  // by each work-item, one after another
  size_t group;
};

/// One work-group of this is the cheapest launch.
inline constexpr CopyShape least_copy{1, 1, 64};

/// The fastest copy is one of these.
std::vector<CopyShape> copy_shapes(bool gpu);

/// For BareDevice::kernel().
std::string copy_source(CopyShape shape);

}  // namespace bench
