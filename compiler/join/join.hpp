// One launch for consecutive small commands of a plan. Each becomes a phase, which does exactly what its own launch
// would, to the same buffers. So the plan stays as it is, and any run may go either way.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "../base/linkage.hpp"
#include "../base/target.hpp"
#include "../plan/plan.hpp"

namespace kiln::detail {

/// A launch that stands for the commands from `first` up to `end`. None of them takes a buffer after one is released.
struct Join {
  size_t first = 0, end = 0;
  std::vector<uint64_t> table;          // a PhaseTable, which is the kernel's first argument
  std::vector<PlanArgument> arguments;  // the others, each passed in 64 bits
  int64_t tickets = 0;                  // its work-groups on a GPU
  int64_t bytes = 0;
  std::vector<int> growing;  // the commands whose work differs within the plan's family
};

struct JoinedPlan {
  KernelSource source;      // of all its joins
  std::vector<Join> joins;  // in order; none if joining does not pay
};

/// Whether to ask join_launches() at all.
KILN_INLINE bool may_join(const Plan& plan, const Target& target);

/// `sizes` are the values of the plan's formulas for some graph. The joins are right for its whole family.
KILN_INLINE JoinedPlan join_launches(const Plan& plan, std::span<const KernelSource> sources,
                                     std::span<const int64_t> sizes, const Target& target);

/// Whether the join is still short, and worth it, for another graph of the family.
KILN_INLINE bool is_still_small(const Join& join, const Plan& plan, std::span<const int64_t> sizes,
                                const Target& target);

}  // namespace kiln::detail
