// Finds out by trying what NVIDIA's driver can do beyond what it states. Each probe is a kernel that must build, run
// and give the right answer; where one does not, the portable path serves.
#pragma once

#include <future>

#include "../../compiler/base/target.hpp"
#include "../opencl/program.hpp"
#include "device.hpp"

namespace kiln::detail {

/// What the device states, and what it passed. Probes run once for a device and driver: the disk cache remembers.
KILN_INLINE Target probed_target(const Queue& queue, const ProgramBuilder& builder, Device device);

/// NVIDIA's driver loads its compiler at a process's first build, even that of a binary. Unless the probes are about to
/// do that, this has it done on another thread, while the program gets its data ready. The result may be empty.
KILN_INLINE std::shared_future<void> wake_compiler(const Queue& queue, const ProgramBuilder& builder, Device device);

}  // namespace kiln::detail
