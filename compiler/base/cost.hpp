// The one estimate of time. A pass that can do its work in two ways sums each up, and compares their costs. Only the
// tiles of products and of stencils have tables of their own. `scripts/fit_costs.py` fits the constants to a sweep.
#pragma once

#include <string>

#include "linkage.hpp"
#include "size.hpp"
#include "target.hpp"

namespace kiln::detail {

struct Summary {
  Size launches = 0;
  Size bytes = 0;         // read and written
  bool cached = false;    // they stay in a cache from one kernel to the next
  Size operations = 0;    // in additions, as the op table counts them
  Size passes = 0;        // the loads that a work-item waits for, one after another
  Size groups = 1 << 30;  // the work-groups that share the bytes and the operations
  int group_items = 0;    // of each on a GPU, if its shape is known
  int registers = 0;      // then also the live ones of a work-item
};

/// In nanoseconds. It is a formula of the sizes, so only a comparison of two costs is a guard.
KILN_INLINE Size cost(const Summary& work, const Target& target);

/// The bytes that cost so much.
KILN_INLINE int64_t bytes_moved_in(int64_t nanoseconds, const Target& target);

/// The elements that cost as much as a launch, if each takes a sector of its own.
KILN_INLINE int64_t scattered_in_a_launch(const Target& target);

/// For people, as "12.3 us". It is that of the graph at hand.
KILN_INLINE std::string cost_as_text(Size nanoseconds);

}  // namespace kiln::detail
