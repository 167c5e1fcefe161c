// OpenBLAS as a yardstick on the CPU. It is loaded when asked for, so the program starts where it is missing.
#pragma once

#include <cstdint>

#include "bench.hpp"

namespace bench {

/// Records the time of a product of two f32 squares of this side, if the device is a CPU and OpenBLAS is installed.
void record_openblas(const Bench& bench, int64_t side);

}  // namespace bench
