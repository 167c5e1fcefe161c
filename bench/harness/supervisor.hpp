// The process that users start. It leaves the device to a worker, so that a crash or a hang costs only one workload.
#pragma once

#include "options.hpp"

namespace bench {

/// Runs the chosen workloads and prints their figures. Returns whether all went well.
bool supervise(Options options);

}  // namespace bench
