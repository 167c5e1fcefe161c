// An OpenCL device with nothing of Kiln in between: the yardstick, and what the OpenCL peers run on.
#pragma once

#include <CL/cl.h>

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>

namespace bench {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

/// Throws unless `status` is CL_SUCCESS.
void require_success(cl_int status, const char* call);

class BareDevice {
 public:
  /// Opens the first device of this name.
  explicit BareDevice(const std::string& name);

  cl_device_id id() const { return id_; }
  cl_context context() const { return context_.get(); }
  cl_command_queue queue() const { return queue_.get(); }

  /// Floats that are all `value`.
  Owned<cl_mem> buffer(size_t count, float value) const;
  float read(cl_mem buffer, size_t position) const;

  /// The kernel `run` of the source, with `from` and `to` as its arguments.
  Owned<cl_kernel> kernel(const std::string& source, cl_mem from, cl_mem to) const;
  void launch(cl_kernel kernel, size_t items, size_t group) const;
  void finish() const;

 private:
  cl_device_id id_;
  Owned<cl_context> context_{nullptr, clReleaseContext};
  Owned<cl_command_queue> queue_{nullptr, clReleaseCommandQueue};
};

}  // namespace bench
