// What every kernel relies on, tried once for each device and driver. Kiln refuses a device that gets it wrong.
#pragma once

#include "../opencl/discovery.hpp"

namespace kiln::detail {

/// Throws DeviceError, with what the device got wrong or with what kept the test from running.
KILN_INLINE void require_self_test(const Queue& queue, const DeviceInfo& device);

/// For a device that need not be open. One that cannot take the test just now has not failed it.
KILN_INLINE bool fails_self_test(const DeviceRecord& device);

/// Runs it whatever is remembered, and remembers the new outcome, which it gives.
KILN_INLINE int take_self_test(const DeviceRecord& device);

}  // namespace kiln::detail
