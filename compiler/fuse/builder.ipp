#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "builder.hpp"

namespace kiln::detail {

namespace building {

inline bool continues(const Layout& first, const Layout& second, const Layout& later, int64_t distance) {
  return first.axes().size() < max_rank && std::ranges::equal(first.axes(), later.axes()) &&
         later.offset == first.offset + distance * (second.offset - first.offset);
}

/// Where `window` takes one length from each run that `twice` repeats, as roll() does: the layout of the runs, once.
inline std::optional<Layout> rolled_runs(const Layout& window, const Layout& twice) {
  const Size length = window.innermost().size;
  if (twice.size() != 2 * window.size() || window.offset >= length ||
      window != repeated(Layout::strided(length, 1, window.offset), window.size() / length, 2 * length))
    return std::nullopt;
  std::optional<Cut> pairs = cut(twice, 2 * length);
  const std::optional<Cut> halves = pairs ? cut(pairs->inner, length) : std::nullopt;
  if (!pairs || !halves || !halves->outer.uniform()) return std::nullopt;
  for (const Layout::Axis axis : halves->inner.axes()) {
    if (!pairs->outer.append(axis)) return std::nullopt;
  }
  return pairs->outer;
}

/// Each run of `length` elements from its element `first` on, and round its end. No layout can say that, so it is a
/// gather. The shift stays an offset, and stencil/series.ipp finds it there.
inline int add_roll(Builder& built, int table, Size length, Size first) {
  const Size size = built.graph[table].size;
  const int counts = built.add({{.kind = Kind::iota, .dtype = i64, .size = size + length}});
  const auto map = [&](Op op, DType dtype, std::vector<int> operands) {
    return built.add({{.kind = Kind::map, .op = op, .dtype = dtype, .size = size}, std::move(operands)});
  };
  const int from = built.view(counts, Layout::strided(size, 1, first));
  const int end = built.view(counts, repeated(Layout::strided(length, 0, length), size / length, length));
  const int inside = map(Op::less, boolean, {from, end});
  const int wrapped = map(Op::subtract, i64, {from, built.view(counts, Layout::strided(size, 0, length))});
  const int positions = map(Op::where, i64, {inside, from, wrapped});
  return built.add({{.kind = Kind::gather, .dtype = built.graph[table].dtype, .size = size}, {table, positions}});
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
    if (!both) {
      const std::optional<Layout> runs = building::rolled_runs(layout, graph[input].layout());
      if (!runs) break;
      return building::add_roll(*this, view(graph[input].inputs[0], *runs), layout.innermost().size, layout.offset);
    }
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
