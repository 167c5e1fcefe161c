// The walk's nodes as a graph for the compiler.
#pragma once

#include "walk.hpp"

namespace kiln::detail {

KILN_INLINE Value Walk::reach_of(const Entry& entry, Layout& layout) const {
  const Memory& memory = windows_[entry.window];
  const DType dtype = entry.node->dtype();
  layout = layout_of(entry);
  const InputBuffer& input = buffers_[memory.buffer];
  const int64_t last = (*input.buffer)->bytes / size_of(dtype) - 1;
  const auto [low, high] = input.has_fixed_windows() ? std::pair<Size, Size>(0, last) : layout.bounds();
  layout.offset -= low;
  return {{.kind = Kind::buffer,
           .dtype = dtype,
           .size = high - low + 1,
           .number = static_cast<uint64_t>(entry.window),
           .detail = window_of(entry, {low, high})}};
}

KILN_INLINE Value Walk::view_of_window(Graph& graph, const Entry& entry, Lifting* lifting) const {
  Layout layout;
  Value memory = reach_of(entry, layout);
  if (lifting != nullptr && windows_[entry.window].plain()) {
    lifting->lift(memory.size);
    layout = Layout::identity(memory.size);
  } else if (lifting != nullptr) {
    lifting->lift(memory), lifting->lift(layout);
  }
  return {{.kind = Kind::view, .dtype = memory.dtype, .size = layout.size(), .detail = layout}, {graph.add(memory)}};
}

KILN_INLINE Graph Walk::graph(Lifting* lifting) const {
  Graph graph;
  std::vector<int> value_of;
  uint64_t scalars = 0;
  const int numbers =
      checks_.empty() ? -1 : graph.add({{.kind = Kind::iota, .dtype = i64, .size = std::ssize(checks_)}});
  for (const Entry& entry : entries_) {
    Operation operation = entry.node->operation();
    if (lifting != nullptr && entry.window < 0) lifting->lift(operation);
    Value value{operation};
    if (entry.window >= 0) {
      value = view_of_window(graph, entry, lifting);
    } else if (value.kind == Kind::check) {
      // As a view, it can become a sequence when a plain loop is rolled, and each step keeps a check of its own.
      const Layout number = Layout::strided(operation.size, 0, std::ssize(graph.checks));
      value = {{.kind = Kind::view, .dtype = i64, .size = operation.size, .detail = number}, {numbers}};
      graph.checks.push_back(graph.size());
    } else {
      for (const NodeRef& operand : entry.node->operands()) value.inputs.push_back(value_of[operand->index]);
    }
    if (value.kind == Kind::scalar) value.number = scalars++;
    value.twin = static_cast<uint64_t>(entry.twin);
    value.made = entry.node->serial;
    value_of.push_back(graph.add(std::move(value)));
    if (!entry.stored) continue;
    if (!operation.has_results()) {
      graph.outputs.push_back(value_of.back());
      continue;
    }
    for (const Operation& result : operation.results())
      graph.outputs.push_back(graph.add({result, {value_of.back()}, 0, entry.node->serial}));
  }
  for (const InputBuffer& input : buffers_) {
    graph.buffers.push_back({input.donated_bytes});
    if (lifting != nullptr && input.donated_bytes > 0) lifting->lift(graph.buffers.back().donated_bytes);
  }
  if (lifting != nullptr) graph.tape = lifting->tape;
  return graph;
}

}  // namespace kiln::detail
