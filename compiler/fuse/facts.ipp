#pragma once

#include <algorithm>

#include "facts.hpp"

namespace kiln::detail {

namespace fact_finding {

inline void estimate(const Graph& graph, std::vector<ValueFacts>& all, int id) {
  constexpr int load_cost = ValueFacts::load_cost;
  const Value& value = graph[id];
  ValueFacts& facts = all[id];
  if (value.kind == Kind::scalar || value.kind == Kind::iota) facts.cost = 0;
  if (value.kind == Kind::view) facts.cost = all[value.inputs[0]].cost;
  if (value.kind == Kind::gather) facts.cost = 2 * load_cost + all[value.inputs[1]].cost;
  if (value.kind == Kind::reduce && value.space().parts == 1) facts.reduction = id;
  if (value.kind == Kind::product) facts.unrounded = value.contraction().spec.unrounded != 0;
  if (value.kind != Kind::map) return;
  facts.cost = row_of(value.op).cost;
  for (const int input : value.inputs) {
    facts.cost = std::min(facts.cost + all[input].cost, 1 << 20);
    facts.reduction = std::max(facts.reduction, all[input].reduction);
    facts.unrounded |= all[input].unrounded && !is_half(value.dtype);
  }
  // Whatever a value of 16 bits has cost, it is better stored than its wide form.
  if (value.op == Op::cast && is_half(graph[value.inputs[0]].dtype) && facts.reduction < 0)
    facts.cost = std::min(facts.cost, load_cost + row_of(Op::cast).cost);
}

inline void weigh(const Graph& graph, std::vector<ValueFacts>& all, int id, int64_t most_gathered) {
  const Value& value = graph[id];
  ValueFacts& facts = all[id];
  for (const int input : value.inputs) facts.held += all[input].held;
  facts.urgent = facts.held > greater(most_gathered, 4 * value.bytes());
  const bool fuses = value.kind == Kind::map || value.kind == Kind::gather || value.kind == Kind::reduce;
  if (value.kind != Kind::view && !value.inputs.empty() && (facts.urgent || !fuses)) facts.held = value.bytes();
}

}  // namespace fact_finding

KILN_INLINE std::vector<ValueFacts> gather_facts(const Graph& graph, int64_t most_gathered) {
  std::vector<ValueFacts> all(graph.values.size());
  for (int id = 0; id < graph.size(); ++id) {
    fact_finding::estimate(graph, all, id);
    if (most_gathered != INT64_MAX) fact_finding::weigh(graph, all, id, most_gathered);
  }
  for (const int output : graph.outputs) all[output].output = true;
  return all;
}

}  // namespace kiln::detail
