#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "copy.hpp"
#include "select_padding.hpp"

namespace kiln::detail {

namespace padding_selection {

inline bool is_padding(const Graph& graph, const Value& value) {
  return value.has_base() && value.inputs.size() == 2 && graph[value.inputs[0]].kind == Kind::scalar;
}

/// A slice of a padding, by the axes of the padded array.
struct Slice {
  std::vector<Layout> coordinates;  // along each, for each of the slice's positions
  std::vector<Size> starts;         // of the piece
  int borders = 0;                  // of the piece, that it crosses
};

/// Nothing if a step of the slice is not along one axis.
inline std::optional<Slice> slice_of(const Value& padding, const Layout& view) {
  const Layout& piece = padding.placement().pieces[0];
  const auto is_reversed = [](Layout::Axis axis) { return axis.stride < 0; };
  if (piece.innermost().stride != 1 || std::ranges::any_of(view.axes(), is_reversed)) return std::nullopt;
  Slice slice;
  Size span = padding.size;
  for (const auto [length, pitch] : piece.axes()) {
    if (pitch <= 0 || span % pitch != 0) return std::nullopt;
    Layout& coordinate = slice.coordinates.emplace_back(view.offset % span / pitch);
    for (const auto [size, stride] : view.axes()) {
      const bool along = stride >= pitch && stride < span;
      if (along && stride % pitch != 0) return std::nullopt;
      coordinate.append({size, along ? stride / pitch : Size(0)});
    }
    const Size start = slice.starts.emplace_back(piece.offset % span / pitch);
    const Size last = coordinate.bounds().second;
    if (last >= span / pitch || start + length > span / pitch) return std::nullopt;
    slice.borders += (coordinate.offset < start ? 1 : 0) + (last >= start + length ? 1 : 0);
    span = pitch;
  }
  return slice;
}

/// What the slices of one padding cost.
class Demand {
 public:
  /// Adds one, and tells whether they still beat storing it. An element takes some six operations, which is as long as
  /// half a byte takes to store. And the positions' arguments must leave room in a kernel, or it would be cut in two.
  bool add(const Value& padding, const Layout& view, const Target& target) {
    const std::optional<Slice> slice = slice_of(padding, view);
    if (!slice) return false;
    elements_ += view.size();
    argument_bytes_ += (4 + 2 * int64_t{slice->borders}) * 16 * (std::ssize(view.axes()) + 1);
    return elements_ <= 2 * padding.bytes() + padding.size && argument_bytes_ <= target.argument_bytes / 4 * 3;
  }

 private:
  Size elements_ = 0;
  int64_t argument_bytes_ = 0;
};

/// A view that was merged into another is still there, but nothing reads it.
inline std::vector<bool> find_read(const Graph& graph) {
  std::vector<bool> read(graph.values.size());
  for (const int output : graph.outputs) read[output] = true;
  for (int id = graph.size(); id-- > 0;) {
    if (!read[id]) continue;
    for (const int input : graph[id].inputs) read[input] = true;
  }
  return read;
}

/// For each value, whether it is a padding that only slices read, which only maps and folds read in turn.
inline std::vector<bool> choose(const Graph& graph, const std::vector<bool>& read, const Target& target) {
  std::vector<bool> chosen(graph.values.size());
  std::vector<Demand> demands(graph.values.size());
  const auto keep_stored = [&](int id) { chosen[graph[id].kind == Kind::view ? graph[id].inputs[0] : id] = false; };
  for (int id = 0; id < graph.size(); ++id) {
    if (!read[id]) continue;
    const Value& value = graph[id];
    chosen[id] = is_padding(graph, value) && value.size < max_narrow_size;
    for (const int input : value.inputs) {
      if (chosen[input] && value.kind == Kind::view) {
        chosen[input] = demands[input].add(graph[input], value.layout(), target);
      } else if (chosen[input] || (value.kind != Kind::map && value.kind != Kind::reduce)) {
        keep_stored(input);
      }
    }
  }
  for (const int output : graph.outputs) keep_stored(output);
  return chosen;
}

/// Writes one slice. It shares no map with another, since the fuser would store positions that many steps have.
class Selector {
 public:
  Selector(Builder& built, const Value& padding, const Layout& view)
      : built_(built), padding_(padding), view_(view), slice_(slice_of(padding, view).value()) {}

  int run() && {
    const auto axes = padding_.placement().pieces[0].axes();
    const Layout& columns = slice_.coordinates.back();
    int inside = -1;
    bool whole_rows = true;
    for (size_t k = 0; k < axes.size(); ++k) {
      const auto demand = [&](int condition) {
        inside = inside < 0 ? condition : map(Op::bitwise_and, boolean, {inside, condition});
        whole_rows = k + 1 < axes.size();
      };
      const Layout& coordinate = slice_.coordinates[k];
      const Size start = slice_.starts[k], end = start + axes[k].size;
      if (coordinate.offset < start) demand(map(Op::less_equal, boolean, {constant(start), counted(coordinate)}));
      if (coordinate.bounds().second >= end) demand(map(Op::less, boolean, {counted(coordinate), constant(end)}));
    }
    const int piece = padding_.inputs[1];
    if (inside < 0) return built_.view(piece, positions(axes.size()));

    // A row that counts up from a start of its own is gathered in vectors.
    const bool by_rows = whole_rows && columns.innermost().stride == 1;
    Layout wanted = positions(axes.size() - (by_rows ? 1 : 0));
    const Size lack = greater(-wanted.offset, 0);
    wanted.offset += lack;
    int at = lack > 0 ? map(Op::subtract, i32, {counted(wanted), constant(lack)}) : counted(wanted);
    at = map(Op::where, i32, {inside, at, constant(0)});
    if (by_rows) {
      Layout along = columns;
      along.offset -= slice_.starts.back();
      at = map(Op::add, i64, {map(Op::cast, i64, {at}), counted(along, i64)});
    }
    const DType dtype = padding_.dtype;
    const int element =
        built_.add_distinct({{.kind = Kind::gather, .dtype = dtype, .size = view_.size()}, {piece, at}});
    return map(Op::where, dtype, {inside, element, built_.view(padding_.inputs[0], view_)});
  }

 private:
  /// Within the piece, as if it had no end, counting only so many axes.
  Layout positions(size_t count) const {
    const Layout& piece = padding_.placement().pieces[0];
    Layout layout;
    std::vector<Size> strides(view_.axes().size());
    Size span = padding_.size, dense = piece.size();
    for (size_t k = 0; k < count; ++k) {
      const auto [length, pitch] = piece.axes()[k];
      dense /= length;
      layout.offset += (slice_.coordinates[k].offset - slice_.starts[k]) * dense;
      for (size_t axis = 0; axis < strides.size(); ++axis)
        strides[axis] += view_.axes()[axis].stride % span / pitch * dense;
      span = pitch;
    }
    for (size_t axis = 0; axis < strides.size(); ++axis) layout.append({view_.axes()[axis].size, strides[axis]});
    return layout;
  }

  int counted(const Layout& layout, DType dtype = i32) {
    return built_.view(built_.intern({{.kind = Kind::iota, .dtype = dtype, .size = padding_.size + 1}}), layout);
  }

  int constant(Size number) { return counted(Layout::strided(view_.size(), 0, number)); }

  int map(Op op, DType dtype, std::vector<int> inputs) {
    return built_.add_distinct(
        {{.kind = Kind::map, .op = op, .dtype = dtype, .size = view_.size()}, std::move(inputs)});
  }

  Builder& built_;
  const Value& padding_;  // with inputs of the new graph
  const Layout& view_;
  Slice slice_;
};

}  // namespace padding_selection

KILN_INLINE std::optional<Graph> select_padding(const Graph& graph, const Target& target) {
  using namespace padding_selection;
  if (std::ranges::none_of(graph.values, [&](const Value& value) { return is_padding(graph, value); }))
    return std::nullopt;
  const std::vector<bool> read = find_read(graph), chosen = choose(graph, read, target);
  if (std::ranges::find(chosen, true) == chosen.end()) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (!read[id] || chosen[id]) continue;
    const Value& value = graph[id];
    if (value.kind == Kind::view && chosen[value.inputs[0]]) {
      copy.renamed[id] = Selector(copy.built, copy.translated(value.inputs[0]), value.layout()).run();
    } else {
      copy.keep(id);
    }
  }
  return copy.finish();
}

}  // namespace kiln::detail
