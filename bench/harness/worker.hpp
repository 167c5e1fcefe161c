// The process that touches the device.
#pragma once

#include <vector>

#include "bench.hpp"

namespace bench {

/// Sends the Setup, then runs the chosen workloads in order. After each one's figures comes an empty figure under its
/// name, which says that it is over. Stops after a DeviceError, since the device may be of no more use to this process.
void work(const std::vector<Group>& groups, const Options& options);

}  // namespace bench
