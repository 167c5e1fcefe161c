// Queues and buffers that Kiln shares with a program's own OpenCL code. docs/interop.md has an example.
#pragma once

#include <memory>

#include "../../runtime/device/device.hpp"
#include "../../runtime/opencl/api.hpp"
#include "../core/array.hpp"

namespace kiln {
namespace detail {
struct Buffer;
}

namespace opencl {

/// The device that runs Kiln's work in the caller's in-order queue and its context, which are retained for good.
/// One queue always gives the same device. Pass it to set_device().
KILN_INLINE Device adopt(cl_command_queue queue);

/// Kiln keeps these alive. What the caller enqueues in the queue runs in order with Kiln's kernels.
struct Handles {
  cl_device_id device;
  cl_context context;
  cl_command_queue queue;
};
KILN_INLINE Handles handles(Device device = current_device());

/// An array of the row-major elements at the start of `memory`, which is retained, and never copied or written.
/// The memory must stay as it is while the array, or any that is made from it and not detached, is in use.
KILN_INLINE Array wrap(cl_mem memory, const Shape& shape, DType dtype, Device device = current_device());

/// The array, evaluated and independent of all wrapped memory. It is copied only if it is a view of such memory, as the
/// result of a reshape, a subscript or a product with 1 is.
KILN_INLINE Array detach(const Array& array);

/// An array's elements in a cl_mem, row-major from its first byte, for the caller's kernels to read.
class Memory {
 public:
  /// Evaluates the array and does not wait. Only a view of part of a buffer, or in another order, is copied.
  KILN_INLINE explicit Memory(const Array& array);

  /// Null for an empty array. Kiln reuses it once this object is gone, even if the caller has retained it.
  KILN_INLINE cl_mem get() const&;
  cl_mem get() && = delete;

 private:
  std::shared_ptr<detail::Buffer> buffer_;
};

}  // namespace opencl
}  // namespace kiln
