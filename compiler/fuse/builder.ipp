#pragma once

#include <algorithm>

#include "builder.hpp"

namespace kiln::detail {

namespace building {

inline bool continues(const Layout& first, const Layout& second, const Layout& later, int64_t distance) {
  return first.axes().size() < max_rank && std::ranges::equal(first.axes(), later.axes()) &&
         later.offset == first.offset + distance * (second.offset - first.offset);
}

}  // namespace building

KILN_INLINE Value Builder::with_runs_joined(const Value& place) {
  constexpr size_t shortest_run = 4;
  const Placement& placement = place.placement();
  const size_t base = placement.has_base ? 1 : 0;
  Value joined{
      {.kind = Kind::place, .dtype = place.dtype, .size = place.size, .detail = Placement{placement.has_base, {}}}};
  joined.made = place.made;
  if (placement.has_base) joined.inputs.push_back(place.inputs[0]);
  for (size_t first = 0, count = 0; first < placement.pieces.size(); first += count) {
    const auto source = [&](size_t k) -> const Value& { return graph[place.inputs[base + first + k]]; };
    const auto where = std::span(placement.pieces).subspan(first);
    const auto in_run = [&](size_t k) {
      return source(0).kind == Kind::view && source(k).kind == Kind::view && source(k).inputs == source(0).inputs &&
             building::continues(source(0).layout(), source(1).layout(), source(k).layout(), static_cast<int64_t>(k)) &&
             building::continues(where[0], where[1], where[k], static_cast<int64_t>(k));
    };
    for (count = 1; count < where.size() && in_run(count);) ++count;
    if (count < shortest_run) count = 1;
    const auto length = static_cast<int64_t>(count);
    std::get<Placement>(joined.detail)
        .pieces.push_back(count == 1 ? where[0] : repeated(where[0], length, where[1].offset - where[0].offset));
    joined.inputs.push_back(
        count == 1 ? place.inputs[base + first]
                   : view(source(0).inputs[0],
                          repeated(source(0).layout(), length, source(1).layout().offset - source(0).layout().offset)));
  }
  return joined;
}

KILN_INLINE int Builder::add(Value value) {
  if (value.kind == Kind::view) return view(value.inputs[0], value.layout());
  if (value.kind == Kind::place) value = with_runs_joined(value);
  if (value.kind == Kind::map && (value.op == Op::negative || value.op == Op::bitwise_invert)) {
    const Value& operand = graph[value.inputs[0]];
    if (operand.kind == Kind::map && operand.op == value.op) return operand.inputs[0];
  }
  if (value.kind == Kind::map && value.op == Op::cast && is_half(value.dtype)) {  // to f32 and back
    const Value& operand = graph[value.inputs[0]];
    const bool widened = operand.kind == Kind::map && operand.op == Op::cast && operand.dtype == f32;
    if (widened && graph[operand.inputs[0]].dtype == value.dtype) return operand.inputs[0];
  }
  return intern(std::move(value));
}

KILN_INLINE int Builder::add_distinct(Value value) { return append(std::move(value), graph.size()); }

KILN_INLINE int Builder::append(Value value, int first_equal) {
  for (const int input : value.inputs) value.made = std::max(value.made, graph[input].made);
  first_equal_.push_back(first_equal);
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
  return append(std::move(value), entry->second);
}

KILN_INLINE int Builder::view(int input, Layout layout) {
  while (graph[input].kind == Kind::view) {
    const auto both = compose(layout, graph[input].layout());
    if (!both) break;
    layout = *both;
    input = graph[input].inputs[0];
  }
  const Value& source = graph[input];
  if (layout.is_identity(source.size) && !source.floating()) return input;
  if (source.kind == Kind::scalar) {
    Value resized = source;
    resized.size = layout.size();
    return intern(std::move(resized));
  }
  return intern({{.kind = Kind::view, .dtype = source.dtype, .size = layout.size(), .detail = layout}, {input}});
}

}  // namespace kiln::detail
