// Decides what is computed where, and so what is stored.
//
// The walk goes from the outputs back, so all of a value's users are placed before it is. The value joins the earliest
// of them if that redoes little work, and is stored there for the later ones; a nearly free value is recomputed by
// each; any other starts a group one stage earlier. Edges only run from higher stages to lower ones, so no choice can
// close a cycle, and each value is looked at once.
#pragma once

#include "groups.hpp"

namespace kiln::detail {

struct GroupingOptions {
  bool fusion = true;   // without it each operation gets a group of its own; views and scalars are still read in place
  int nearly_free = 4;  // the most additions that an element may cost, and yet be recomputed rather than stored

  /// The bytes of results that may be alive together only so that one kernel can read or write them all.
  int64_t most_gathered = INT64_MAX;
};

KILN_INLINE Groups form_groups(const Graph& graph, const Target& target, GroupingOptions options);

}  // namespace kiln::detail
