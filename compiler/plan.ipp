// The compiler's passes, in order.
#pragma once

#include "buffers.hpp"
#include "emit/emit.hpp"
#include "fuse/form_groups.hpp"
#include "fuse/hoist.hpp"
#include "fuse/section.hpp"
#include "fuse/simplify.hpp"
#include "loop/reroll.hpp"
#include "plan.hpp"

namespace kiln::detail {

KILN_INLINE Plan make_plan(const Graph& graph, const Target& target, bool fusion, const std::function<void()>& fused) {
  const std::optional<Graph> rolled = fusion ? reroll(graph, target) : std::nullopt;
  Graph simple = simplify(rolled ? *rolled : graph, target, fusion);
  Groups groups = form_groups(simple, target, {.fusion = fusion});
  hoist(simple, groups);
  const std::vector<Section> sections = lower(simple, groups);
  if (fused) fused();
  std::vector<Launch> launches = emit(simple, sections, target, fusion);
  return assign_buffers(simple, std::move(launches));
}

}  // namespace kiln::detail
