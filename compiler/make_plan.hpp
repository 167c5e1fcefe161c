// The compiler: a pure function from a graph and a target to a plan.
#pragma once

#include "base/linkage.hpp"
#include "base/target.hpp"
#include "graph/graph.hpp"
#include "inspect/observer.hpp"
#include "plan/plan.hpp"

namespace kiln::detail {

struct PlanOptions {
  bool fusion = true;
  bool sparing = false;  // in as little memory as can be found, whatever that costs in time
};

KILN_INLINE Plan make_plan(const Graph& graph, const Target& target, PlanOptions options = {},
                           const Observer& observer = {});

}  // namespace kiln::detail
