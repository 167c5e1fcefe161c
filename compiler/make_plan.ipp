// The compiler's passes, in order.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "emit/emit.hpp"
#include "emit/untangle.hpp"
#include "fuse/form_groups.hpp"
#include "fuse/form_sections.hpp"
#include "fuse/hoist.hpp"
#include "fuse/order_sections.hpp"
#include "fuse/overwrite.hpp"
#include "make_plan.hpp"
#include "plan/assign_buffers.hpp"
#include "plan/repeat.hpp"
#include "rewrite/align_operands.hpp"
#include "rewrite/fold_by_rows.hpp"
#include "rewrite/fold_vector_products.hpp"
#include "rewrite/form_chains.hpp"
#include "rewrite/gather_first.hpp"
#include "rewrite/lower_complex.hpp"
#include "rewrite/lower_scans.hpp"
#include "rewrite/map_pieces.hpp"
#include "rewrite/merge_writes.hpp"
#include "rewrite/postpone.hpp"
#include "rewrite/reroll.hpp"
#include "rewrite/select_padding.hpp"
#include "rewrite/simplify.hpp"
#include "rewrite/split_products.hpp"
#include "rewrite/split_reductions.hpp"
#include "rewrite/turn_channels.hpp"
#include "rewrite/unroll_folds.hpp"
#include "stencil/tile_time.hpp"

namespace kiln::detail {

namespace planning {

/// A graph on its way through the passes that rewrite it.
class Rewriting {
 public:
  Rewriting(const Graph& input, const Observer& observer) : input_(input), observer_(observer) {}

  template <class Pass, class... Arguments>
  void run(std::string_view name, Pass pass, const Arguments&... arguments) {
    observer_.start(name);
    std::optional<Graph> next = pass(graph(), arguments...);
    if (!next) return;
    latest_ = std::move(next);
    observer_.show({.graph = &graph()});
  }

  const Graph& graph() const { return latest_ ? *latest_ : input_; }
  Graph finish() && { return latest_ ? std::move(*latest_) : Graph(input_); }

 private:
  const Graph& input_;
  const Observer& observer_;
  std::optional<Graph> latest_;
};

inline Graph rewrite(const Graph& input, const Target& target, GroupingOptions options, bool sparing,
                     const Observer& observer) {
  Rewriting passes(input, observer);
  const bool tiles = options.fusion && options.most_gathered == INT64_MAX;
  passes.run("simplify", simplify);
  if (tiles) passes.run("tile_time", tile_time, target, Grids::off_chip);
  if (options.fusion) passes.run("reroll", reroll, target, options.most_gathered, sparing);
  passes.run("lower_scans", lower_scans, target, options.fusion, sparing);
  if (tiles) passes.run("tile_time", tile_time, target, Grids::all);
  if (options.fusion) passes.run("merge_writes", merge_writes);
  if (options.fusion) passes.run("select_padding", select_padding, target);
  if (options.fusion) passes.run("map_pieces", map_pieces, target);
  if (options.fusion) passes.run("gather_first", gather_first, target);
  passes.run("turn_channels", turn_channels, target, options.fusion);
  if (options.fusion) passes.run("form_chains", form_chains, target);
  if (options.fusion) passes.run("fold_vector_products", fold_vector_products, target);
  if (options.fusion) passes.run("unroll_folds", unroll_folds, target);
  if (options.fusion) passes.run("fold_by_rows", fold_by_rows, target);
  passes.run("split_reductions", split_reductions, target);
  if (options.fusion) passes.run("align_operands", align_operands, target);
  passes.run("split_products", split_products, target);
  return std::move(passes).finish();
}

struct Fused {
  Graph graph;
  std::vector<Section> sections;
  int64_t peak;  // bytes
  bool fusion;
};

inline Fused fuse(const Graph& input, const Target& target, GroupingOptions options, bool sparing, MemoryBudget budget,
                  const Observer& observer) {
  Graph graph = rewrite(input, target, options, sparing, observer);

  observer.start("form_groups");
  Groups groups = form_groups(graph, target, options);
  observer.show({.graph = &graph, .groups = &groups});
  graph.notes.merge(groups.notes);

  observer.start("hoist");
  if (hoist(graph, groups)) observer.show({.graph = &graph, .groups = &groups});

  observer.start("form_sections");
  std::vector<Section> sections = form_sections(graph, groups);
  observer.show({.graph = &graph, .sections = &sections});

  observer.start("untangle");
  if (options.fusion && untangle(graph, sections, target)) observer.show({.graph = &graph, .sections = &sections});

  observer.start("order_sections");
  const auto [peak, changed] = order_sections(graph, sections, budget);
  if (changed) observer.show({.graph = &graph, .sections = &sections});
  return {std::move(graph), std::move(sections), peak, options.fusion};
}

/// A kernel's inputs and outputs are all alive at once, so where order does not bring memory down, less is fused.
inline Fused fuse_within_memory(const Graph& graph, const Target& target, PlanOptions options,
                                const Observer& observer) {
  const int64_t slack = options.sparing ? 0 : slack_bytes;
  const MemoryBudget budget{.peak = options.sparing ? 0 : 2 * eager_peak(graph) + slack, .batch = slack / 2};
  Fused best = fuse(graph, target, {.fusion = options.fusion}, options.sparing, budget, observer);
  const auto consider = [&](GroupingOptions less) {
    Fused other = fuse(graph, target, less, options.sparing, budget, observer);
    if (other.peak < (options.sparing ? best.peak : best.peak / 2)) best = std::move(other);
  };
  if (options.fusion && best.peak > budget.peak) consider({.most_gathered = slack / 4});
  if (options.fusion && options.sparing) consider({.fusion = false});
  return best;
}

/// `block` is the one whose graph this is, if any.
inline Plan plan_graph(const Graph& graph, const StepBlock* block, const Target& target, PlanOptions options,
                       const Observer& observer) {
  observer.start("input");
  observer.show({.graph = &graph});

  Rewriting first(graph, observer);
  first.run("lower_complex", lower_complex);
  first.run("postpone", postpone, slack_bytes);
  Fused fused = fuse_within_memory(first.graph(), target, options, observer);

  observer.start("overwrite");
  if (overwrite(fused.graph, fused.sections, options.sparing))
    observer.show({.graph = &fused.graph, .sections = &fused.sections});
  if (block != nullptr) stack_in_place(*block, fused.graph, fused.sections);

  observer.start("emit");
  std::vector<Launch> launches = emit(fused.graph, fused.sections, target, fused.fusion);
  if (std::ranges::any_of(launches, [&](const Launch& launch) { return block_of(fused.graph, launch) != nullptr; })) {
    for (Launch& launch : std::exchange(launches, {})) {
      if (const StepBlock* inner = block_of(fused.graph, launch)) {
        add_repeat(fused.graph, launch, plan_graph(inner->graph, inner, target, options, observer), launches);
      } else {
        launches.push_back(std::move(launch));
      }
    }
    observer.start("repeat");
  }
  observer.show({.graph = &fused.graph, .sections = &fused.sections, .launches = &launches});

  observer.start("assign_buffers");
  Plan plan = assign_buffers(fused.graph, std::move(launches), options.sparing);
  observer.show({.graph = &fused.graph, .plan = &plan});
  return plan;
}

}  // namespace planning

KILN_INLINE Plan make_plan(const Graph& graph, const Target& target, PlanOptions options, const Observer& observer) {
  Plan plan = planning::plan_graph(graph, nullptr, target, options, observer);
  plan.lineage = std::make_shared<const Lineage>(graph);
  if (graph.tape) graph.tape->finish();
  plan.tape = graph.tape;
  return plan;
}

}  // namespace kiln::detail
