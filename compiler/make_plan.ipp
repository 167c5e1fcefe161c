// The compiler's passes, in order.
#pragma once

#include "emit/emit.hpp"
#include "fuse/form_groups.hpp"
#include "fuse/hoist.hpp"
#include "fuse/order.hpp"
#include "fuse/section.hpp"
#include "make_plan.hpp"
#include "plan/buffers.hpp"
#include "rewrite/reroll.hpp"
#include "rewrite/simplify.hpp"

namespace kiln::detail {

namespace planning {

struct Fused {
  Graph graph;
  std::vector<Section> sections;
  int64_t peak;  // bytes
  bool fusion;
};

inline Fused fuse(const Graph& graph, const Target& target, GroupingOptions options, MemoryBudget budget) {
  const std::optional<Graph> rolled = options.fusion ? reroll(graph, target, options.most_gathered) : std::nullopt;
  Graph simple = simplify(rolled ? *rolled : graph, target, options.fusion);
  Groups groups = form_groups(simple, target, options);
  hoist(simple, groups);
  std::vector<Section> sections = lower(simple, groups);
  const int64_t peak = order_sections(simple, sections, budget);
  return {std::move(simple), std::move(sections), peak, options.fusion};
}

/// A kernel's inputs and outputs are all alive at once, so where order does not bring memory down, less is fused.
inline Fused fuse_within_memory(const Graph& graph, const Target& target, PlanOptions options) {
  const int64_t slack = options.sparing ? 0 : slack_bytes;
  const MemoryBudget budget{.peak = options.sparing ? 0 : 2 * eager_peak(graph) + slack, .batch = slack / 2};
  Fused best = fuse(graph, target, {.fusion = options.fusion}, budget);
  const auto consider = [&](GroupingOptions less) {
    Fused other = fuse(graph, target, less, budget);
    if (other.peak < (options.sparing ? best.peak : best.peak / 2)) best = std::move(other);
  };
  if (options.fusion && best.peak > budget.peak) consider({.most_gathered = slack / 4});
  if (options.fusion && options.sparing) consider({.fusion = false});
  return best;
}

}  // namespace planning

KILN_INLINE Plan make_plan(const Graph& graph, const Target& target, PlanOptions options,
                           const std::function<void()>& fused) {
  const std::optional<Graph> reordered = in_leaner_order(graph, slack_bytes);
  planning::Fused form = planning::fuse_within_memory(reordered ? *reordered : graph, target, options);
  if (fused) fused();
  std::vector<Launch> launches = emit(form.graph, form.sections, target, form.fusion);
  Plan plan = assign_buffers(form.graph, std::move(launches), options.sparing);
  plan.lineage = std::make_shared<const Lineage>(graph);
  return plan;
}

}  // namespace kiln::detail
