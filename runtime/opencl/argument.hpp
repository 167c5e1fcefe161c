// What a launch is given, without the OpenCL headers.
#pragma once

#include <cstdint>

namespace kiln::detail {

/// One kernel argument: a cl_mem or a number, in the first `size` bytes of `bits`. Host and device are little-endian.
struct Argument {
  uint64_t bits;
  uint32_t size;
};

}  // namespace kiln::detail
