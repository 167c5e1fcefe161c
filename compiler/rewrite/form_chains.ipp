#pragma once

#include <algorithm>
#include <map>
#include <numeric>

#include "../base/sort_stably.hpp"
#include "../chain/shortcuts.hpp"
#include "../chain/tiles.hpp"
#include "copy.hpp"
#include "form_chains.hpp"

namespace kiln::detail {

namespace chaining {

/// The chains with their tiles, if they fit the device and pay.
inline std::optional<std::vector<LoweredSweep>> chains_of(const Graph& graph, const Middle& middle,
                                                          const std::vector<Sweep>& sweeps,
                                                          const std::vector<bool>& light, const Target& target) {
  auto lowered = lower_sweeps(graph, middle, sweeps, light, target);
  if (!lowered) return std::nullopt;
  for (LoweredSweep& sweep : *lowered) {
    sweep.chain.shortcut = shortcut_of(sweep.chain, suits_tensor_cores(sweep.chain, target));
    const std::optional<ChainTile> tile = chain_tile(sweep.chain, target);
    if (!tile) return std::nullopt;
    sweep.chain.tile = *tile;
  }
  return worth_chaining(graph, middle, *lowered, target) ? lowered : std::nullopt;
}

class Rebuilder {
 public:
  explicit Rebuilder(const Graph& graph) : graph_(graph), copy_(graph), replaced_(graph.values.size()) {}

  void replace(const Middle& middle, const std::vector<Sweep>& sweeps, std::vector<LoweredSweep> chains) {
    for (const int id : middle.values) replaced_[id] = true;
    for (const Outlet& outlet : middle.outlets) replaced_[outlet.value] = true;
    for (size_t k = 0; k < sweeps.size(); ++k)
      waiting_.emplace(sweeps[k].level, Waiting{&middle, &sweeps[k], std::move(chains[k])});
  }

  /// Level by level, so that each chain comes after its inputs and before the users of all its results.
  std::optional<Graph> finish(const std::vector<int>& levels) && {
    if (waiting_.empty()) return std::nullopt;
    std::vector<int> order(graph_.values.size());
    std::iota(order.begin(), order.end(), 0);
    sort_stably(order, {}, [&](int id) { return levels[id]; });
    for (const int id : order) {
      for (; !waiting_.empty() && waiting_.begin()->first <= levels[id]; waiting_.erase(waiting_.begin()))
        add_chain(waiting_.begin()->second);
      if (replaced_[id]) continue;
      graph_[id].kind == Kind::view ? copy_.add(id) : copy_.keep(id);
    }
    return copy_.finish();
  }

 private:
  struct Waiting {
    const Middle* middle;
    const Sweep* sweep;
    LoweredSweep lowered;
  };

  void add_chain(Waiting& waiting) {
    LoweredSweep& lowered = waiting.lowered;
    const std::vector<Sweep::Member>& members = waiting.sweep->members;
    const ChainCall call{std::make_shared<const Chain>(std::move(lowered.chain)), lowered.arrays, lowered.results};
    Value chain{{.kind = Kind::chain, .detail = std::make_shared<const ChainCall>(call)}};
    for (const int input : lowered.inputs) {
      const auto wider = unrounded_.find({waiting.middle, input});
      chain.inputs.push_back(wider != unrounded_.end() ? wider->second : copy_.renamed[input]);
    }
    for (const Sweep::Member& member : members) chain.made = std::max(chain.made, graph_[member.outlet.value].made);
    const std::vector<Operation> results = chain.results();
    const int id = copy_.built.add_distinct(std::move(chain));
    for (size_t k = 0; k < members.size(); ++k)
      finish_outlet(*waiting.middle, members[k].outlet, copy_.built.add_distinct({results[k], {id}}));
  }

  void finish_outlet(const Middle& middle, const Outlet& outlet, int result) {
    Builder& built = copy_.built;
    const Value& value = graph_[outlet.value];
    const DType dtype = built.graph[result].dtype;
    if (outlet.factor == 0) {
      const Extent matrices{outlet.extent.batches, outlet.extent.rows, value.contraction().result[-2]};
      result = built.view(result, matrices.by_columns());
    }
    if (outlet.rest.length > 1) {
      const Operation fold{
          .kind = Kind::reduce, .op = value.op, .dtype = dtype, .size = value.size, .detail = outlet.rest};
      result = built.add_distinct({fold, {result}});
    }
    if (dtype != value.dtype) {
      unrounded_[{&middle, outlet.value}] = result;
      result =
          built.add_distinct({{.kind = Kind::map, .op = Op::cast, .dtype = value.dtype, .size = value.size}, {result}});
    }
    copy_.renamed[outlet.value] = result;
  }

  const Graph& graph_;
  Copy copy_;
  std::vector<bool> replaced_;
  std::multimap<int, Waiting> waiting_;                     // by level
  std::map<std::pair<const Middle*, int>, int> unrounded_;  // outlets, as the later sweeps of their middle read them
};

}  // namespace chaining

KILN_INLINE std::optional<Graph> form_chains(const Graph& graph, const Target& target) {
  const std::vector<Middle> middles = find_middles(graph, target);
  if (middles.empty()) return std::nullopt;
  const Sweeps sweeps = plan_sweeps(graph, middles);
  chaining::Rebuilder rebuilder(graph);
  for (size_t k = 0; k < middles.size(); ++k) {
    if (auto chains = chaining::chains_of(graph, middles[k], sweeps.of_middle[k], sweeps.light, target))
      rebuilder.replace(middles[k], sweeps.of_middle[k], std::move(*chains));
  }
  return std::move(rebuilder).finish(sweeps.levels);
}

}  // namespace kiln::detail
