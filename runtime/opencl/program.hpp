// Turns kernel sources into one OpenCL program, and a program into a binary and back.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "../../compiler/base/error.hpp"
#include "../../compiler/base/kernel_source.hpp"
#include "driver.hpp"

namespace kiln::detail {

using Sources = std::span<const KernelSource* const>;

/// The driver turned down the program itself, so trying again would not help.
struct BuildError : DeviceError {
  using DeviceError::DeviceError;
};

KILN_INLINE std::string program_text(Sources sources);
KILN_INLINE std::string program_text(const KernelSource& source);

/// What the function of `sources[index]` is called in their program.
KILN_INLINE std::string function_name(Sources sources, size_t index);

/// PTX for sm_90 as PTX for sm_90a, with the instructions that were hidden behind "//sm_90a " laid bare. A
/// line "//maxnreg N" in a kernel becomes the directive that limits its registers, which OpenCL C cannot say.
KILN_INLINE std::string retarget_to_sm_90a(std::string ptx);

KILN_INLINE std::string binary_of(cl_program program);

inline size_t largest_group_of(cl_kernel kernel, cl_device_id device) {
  return query<size_t>(clGetKernelWorkGroupInfo, kernel, device, CL_KERNEL_WORK_GROUP_SIZE);
}

/// A device's OpenCL C compiler.
class ProgramBuilder {
 public:
  KILN_INLINE explicit ProgramBuilder(const Queue& queue);

  const std::string& options() const { return options_; }
  cl_context context() const { return queue_.context.get(); }

  /// What build() hands to the driver.
  KILN_INLINE std::string text_of(Sources sources) const;

  /// Throws DeviceError with the compiler's log and the source.
  KILN_INLINE Owned<cl_program> build(Sources sources) const;
  KILN_INLINE Owned<cl_program> build_text(std::string_view text) const;
  KILN_INLINE Owned<cl_program> load(std::string_view binary) const;
  KILN_INLINE std::string log_of(cl_program program) const;

 private:
  KILN_INLINE Owned<cl_program> from_text(std::string_view text) const;
  KILN_INLINE std::string ptx_of(const std::string& text) const;
  KILN_INLINE void compile(cl_program program, std::string_view source) const;

  const Queue& queue_;
  bool strict_;
  std::string options_;
};

}  // namespace kiln::detail
