// kiln_bench sweep: draws short programs, checks each, and times it against its bound and against no fusion.
#pragma once

#include "options.hpp"

namespace bench::sweep {

/// Leaves the device to workers, so that a crash or a hang costs only one program. Returns whether none failed.
bool run_sweep(const Options& options);

}  // namespace bench::sweep
