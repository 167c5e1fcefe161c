#pragma once

#include "builder.hpp"

namespace kiln::detail {

KILN_INLINE int Builder::add(Value value) {
  if (value.kind == Kind::view) return view(value.inputs[0], value.layout());
  if (value.kind == Kind::map && (value.op == Op::negative || value.op == Op::bitwise_invert)) {
    const Value& operand = graph[value.inputs[0]];
    if (operand.kind == Kind::map && operand.op == value.op) return operand.inputs[0];
  }
  return intern(std::move(value));
}

KILN_INLINE int Builder::add_distinct(Value value) {
  first_equal_.push_back(graph.size());
  return graph.add(std::move(value));
}

// Equal scalars count as one when their users are compared, but stay apart themselves: each is an argument of its own,
// or a kernel's text would depend on which numbers coincide.
KILN_INLINE int Builder::intern(Value value) {
  key_.clear();
  key_.add_operation(value);
  key_.add(value.twin);
  for (const int input : value.inputs) key_.add(first_equal_[input]);
  const auto [entry, fresh] = known_.try_emplace(key_.digest(), graph.size());
  if (!fresh && value.kind != Kind::scalar) return entry->second;
  first_equal_.push_back(entry->second);
  return graph.add(std::move(value));
}

KILN_INLINE int Builder::view(int input, Layout layout) {
  while (graph[input].kind == Kind::view) {
    const auto both = compose(layout, graph[input].layout());
    if (!both) break;
    layout = *both;
    input = graph[input].inputs[0];
  }
  const Value& source = graph[input];
  const bool floating = source.kind == Kind::buffer && !source.window().whole;
  if (layout.is_identity(source.size) && !floating) return input;
  if (source.kind == Kind::scalar) {
    Value resized = source;
    resized.size = layout.size();
    return intern(std::move(resized));
  }
  return intern({{.kind = Kind::view, .dtype = source.dtype, .size = layout.size(), .detail = layout}, {input}});
}

}  // namespace kiln::detail
