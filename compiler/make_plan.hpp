// The compiler: a pure function from a graph and a target to a plan.
#pragma once

#include <functional>

#include "base/linkage.hpp"
#include "base/target.hpp"
#include "graph/graph.hpp"
#include "plan/plan.hpp"

namespace kiln::detail {

struct PlanOptions {
  bool fusion = true;
  bool sparing = false;  // in as little memory as can be found, whatever that costs in time
};

/// `fused` is called when the fuser is done and the emitter starts.
KILN_INLINE Plan make_plan(const Graph& graph, const Target& target, PlanOptions options = {},
                           const std::function<void()>& fused = {});

}  // namespace kiln::detail
