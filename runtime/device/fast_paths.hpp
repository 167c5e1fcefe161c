// What a device can do beyond what its driver states. Each path has a probe; where that fails, the portable path
// serves.
#pragma once

#include <future>
#include <string_view>

#include "../../compiler/base/target.hpp"
#include "../opencl/program.hpp"
#include "probe.hpp"

namespace kiln::detail {

/// What the device states and what it passes, narrowed by `kiln tune` and as by KILN_TARGET. Throws if it fails the
/// self-test.
KILN_INLINE Target probed_target(const Queue& queue, const DeviceInfo& device, std::string_view narrowing);

/// It uses the newest instructions of the tiles for mma.sync, which an old driver's PTX lacks.
KILN_INLINE Probe mma_probe();

/// Copies through a tensor map that it makes itself, as the kernel `bulk` does.
KILN_INLINE Probe bulk_copy_probe();

/// NVIDIA's driver loads its compiler at a process's first build, even that of a binary. Unless the probes are about to
/// do that, this has it done on another thread, while the program gets its data ready. The result may be empty.
KILN_INLINE std::shared_future<void> wake_compiler(const Queue& queue, const ProgramBuilder& builder,
                                                   const DeviceInfo& device);

}  // namespace kiln::detail
