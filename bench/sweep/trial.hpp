// The process of a sweep that touches the device.
#pragma once

#include "options.hpp"
#include "outcome.hpp"

namespace bench::sweep {

/// What is known of a program before it runs.
Outcome untried(const Options& options, int number);

/// Sends the Setup, and then an Outcome for each of `options.only` until the time is up. Stops after a DeviceError,
/// since the device may be of no more use to this process.
void work(const Options& options);

}  // namespace bench::sweep
