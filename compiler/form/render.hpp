// From a KernelForm to OpenCL C. All text is written here, and nothing is chosen.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "../base/linkage.hpp"
#include "kernel_form.hpp"

namespace kiln::detail {

enum class KernelRole : uint8_t {
  kernel,
  /// A function, which a work-group of a joined launch calls to stand in for one of the kernel's own:
  /// `name`(int own_group, local uint4* own_memory, the parameters). It reads nothing as if it were constant, since
  /// another phase may have written that in the same launch.
  phase,
};

/// With `suffix` after all that it defines at file scope.
KILN_INLINE KernelSource render(const KernelForm& form, KernelRole role, std::string_view suffix = {});

/// A kernel that keeps its form.
KILN_INLINE KernelSource rendered_kernel(KernelForm form);

/// As they would stand in a kernel's body.
KILN_INLINE std::string render(const std::vector<Statement>& statements);

/// Without `restrict`.
KILN_INLINE std::string type_of(const Parameter& parameter);

/// Of all its local arrays, as a phase lays them out in `own_memory`.
KILN_INLINE int64_t local_bytes_of(const KernelForm& form);

}  // namespace kiln::detail
