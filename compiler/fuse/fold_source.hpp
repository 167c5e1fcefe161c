// What a fold goes through in memory, which its space does not say.
#pragma once

#include <algorithm>

#include "operand.hpp"

namespace kiln::detail {

/// Whether neighbouring positions are not the nearest elements in memory.
inline bool is_transposing(const Layout& layout) {
  const Size step = magnitude(layout.innermost().stride);
  const auto is_nearer = [&](Layout::Axis axis) { return axis.stride != 0 && magnitude(axis.stride) < step; };
  return step > 1 && std::ranges::any_of(layout.axes(), is_nearer);
}

/// The first array that the fold's terms are made of, a few steps back. Unless `mixed`, these steps take no other
/// array.
inline Reading source_of(const Graph& graph, const Value& fold, bool mixed = false) {
  constexpr int most_steps = 12;
  Reading reading{fold.inputs[0], Layout::identity(fold.space().elements())};
  const auto is_whole = [&](int input) {
    const Value& value = graph[input];
    return value.kind != Kind::scalar && (value.kind != Kind::view || graph[value.inputs[0]].size >= value.size);
  };
  const auto is_array = [&](int input) { return graph[input].kind != Kind::scalar; };
  for (int step = 0; step < most_steps; ++step) {
    reading = through_views(graph, reading.value, reading.layout);
    const Value& value = graph[reading.value];
    const auto first = std::ranges::find_if(value.inputs, is_whole);
    if (value.kind != Kind::map || first == value.inputs.end()) break;
    if (!mixed && std::ranges::count_if(value.inputs, is_array) > 1) break;
    reading.value = *first;
  }
  return reading;
}

}  // namespace kiln::detail
