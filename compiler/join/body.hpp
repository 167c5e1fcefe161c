// A kernel as a function, which a work-group of another kernel calls in order to stand in for one of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../base/kernel_source.hpp"
#include "../base/linkage.hpp"

namespace kiln::detail {

/// `source.text` defines `source.name`(int own_group, local uint4* own_memory, the kernel's parameters). It reads
/// nothing as if it were constant, since another body may have written that in the same launch.
struct PhaseBody {
  KernelSource source;
  std::vector<std::string> types;  // of the kernel's parameters
  int64_t local_bytes = 0;         // that `own_memory` must have
};

/// Of a kernel whose head finish() wrote. Nothing if it asks more of its launch than the number of its work-group, one
/// local array, and barriers of the whole work-group.
KILN_INLINE std::optional<PhaseBody> as_phase_body(const KernelSource& kernel);

/// Adds `suffix` to all that it defines at file scope.
KILN_INLINE void rename(PhaseBody& body, std::string_view suffix);

}  // namespace kiln::detail
