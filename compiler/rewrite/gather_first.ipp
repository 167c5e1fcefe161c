#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "../base/hardware.hpp"
#include "copy.hpp"
#include "gather_first.hpp"

namespace kiln::detail {

namespace taking_first {

/// The most additions for an element, and how many a load counts for.
inline constexpr int most_cost = 64, load_cost = 16;

/// Of an element of each value, from the graph's inputs. Above `most_cost` unless maps and views alone lead there. A
/// map of numbers does not count, since nothing would be left to check the indices.
inline std::vector<int> costs_of(const Graph& graph) {
  std::vector<int> costs(graph.values.size());
  for (const int output : graph.outputs) costs[output] = most_cost + 1;  // it is stored anyway
  const auto is_scalar = [&](int id) { return graph[id].kind == Kind::scalar; };
  for (int id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    int cost = costs[id];
    if (value.kind == Kind::buffer) {
      cost = load_cost;
    } else if (value.kind == Kind::map && value.op != Op::custom && !std::ranges::all_of(value.inputs, is_scalar)) {
      cost += row_of(value.op).cost;
    } else if (value.kind != Kind::view && value.kind != Kind::scalar) {
      cost = most_cost + 1;
    }
    for (const int input : value.inputs) cost += costs[input];
    costs[id] = std::min(cost, most_cost + 1);
  }
  return costs;
}

inline bool is_computed(const Graph& graph, int id) {
  while (graph[id].kind == Kind::view) id = graph[id].inputs[0];
  return graph[id].kind == Kind::map;
}

/// A value of the new graph, through `views` from the last to the first, at `positions`.
inline int add_gathered(Builder& built, int id, std::vector<Layout> views, int positions) {
  Value value = built.graph[id];
  const Size size = built.graph[positions].size;
  if (value.kind == Kind::view) {
    views.push_back(value.layout());
    return add_gathered(built, value.inputs[0], std::move(views), positions);
  }
  if (value.kind == Kind::buffer) {
    for (; !views.empty(); views.pop_back()) id = built.view(id, views.back());
    return built.intern({{.kind = Kind::gather, .dtype = value.dtype, .size = size}, {id, positions}});
  }
  for (int& input : value.inputs) input = add_gathered(built, input, views, positions);
  value.size = size;
  return built.intern(std::move(value));
}

}  // namespace taking_first

KILN_INLINE std::optional<Graph> gather_first(const Graph& graph, const Target& target) {
  using namespace taking_first;
  const auto of_map = [&](const Value& value) {
    return value.kind == Kind::gather && is_computed(graph, value.inputs[0]);
  };
  if (!target.gpu || std::ranges::none_of(graph.values, of_map)) return std::nullopt;
  const std::vector<int> costs = costs_of(graph);
  // It pays if it takes less than the launch that it saves, or than the pass over a much larger table.
  const auto pays = [&](const Value& value) {
    return of_map(value) && costs[value.inputs[0]] <= most_cost &&
           value.size <= greater(4 * hardware::filling(target), graph[value.inputs[0]].size / 8);
  };
  if (std::ranges::none_of(graph.values, pays)) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (pays(graph[id])) {
      const std::vector<int> inputs = copy.translated(id).inputs;
      copy.renamed[id] = add_gathered(copy.built, inputs[0], {}, inputs[1]);
    } else {
      copy.keep(id);
    }
  }
  return copy.finish();
}

}  // namespace kiln::detail
