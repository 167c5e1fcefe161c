// Takes in the OpenCL objects of the program around Kiln, and refuses those that its kernels would get wrong.
#pragma once

#include "../../compiler/base/dtype.hpp"
#include "../../compiler/base/shape.hpp"
#include "../opencl/driver.hpp"
#include "context.hpp"
#include "device.hpp"

namespace kiln::detail {

/// The device that works in `commands`, opened if there is none yet.
KILN_INLINE Device adopt_queue(cl_command_queue commands);

/// The context's queue, on which from now on each launch is enqueued before its eval() returns.
KILN_INLINE const Queue& shared_queue(const Context& context);

/// The start of `memory` as a foreign buffer, for an array that is not empty.
KILN_INLINE BufferRef borrow(Context& context, cl_mem memory, const Shape& shape, DType dtype);

}  // namespace kiln::detail
