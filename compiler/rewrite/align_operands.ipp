#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "../fuse/operand.hpp"
#include "align_operands.hpp"
#include "feeding.hpp"

namespace kiln::detail {

namespace feeding {

/// `value`, of `shape`, by way of memory with `strides`. Products that read one array, either way round, share that.
inline int add_copy(Builder& built, int value, Sizes shape, const Sizes& strides) {
  const Layout seen = layout_of(shape, strides);
  Sizes from = dense_strides_of(shape), to = strides;
  if (strides[-1] != 1) {
    for (Sizes* sizes : {&shape, &from, &to}) *sizes = last_two_swapped(*sizes);
  }
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (to[axis] == 0) shape[axis] = 1;
  }
  const DType dtype = built.graph[value].dtype;
  const Size length = shape[-1], rows = shape.elements() / length, pitch = to[-2], gap = pitch - length;
  Placement placement{false, {layout_of(shape, to)}};
  std::vector<int> pieces{built.view(value, layout_of(shape, from))};
  if (gap > 0) {  // nothing reads the gaps, but a place is written whole
    placement.pieces.push_back(layout_of({rows, gap}, {pitch, 1}));
    placement.pieces.back().offset = length;
    pieces.push_back(cast(built, built.intern({{.kind = Kind::iota, .dtype = i64, .size = rows * gap}}), dtype));
  }
  const Operation place{.kind = Kind::place, .dtype = dtype, .size = rows * pitch, .detail = placement};
  return built.view(built.intern({place, pieces}), seen);
}

}  // namespace feeding

KILN_INLINE std::optional<Graph> align_operands(const Graph& graph, const Target& target) {
  if (!target.bulk_copies) return std::nullopt;
  const auto strides_for = [&](const Value& value) -> std::array<Sizes, 2> {
    if (!feeding::is_matmul(value)) return {};
    return better_strides(describe_product(graph, value), target);
  };
  const auto gains = [&](const Value& value) { return strides_for(value) != std::array<Sizes, 2>{}; };
  if (std::ranges::none_of(graph.values, gains)) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    Value value = copy.translated(id);
    const std::array<Sizes, 2> strides = strides_for(graph[id]);
    for (const int operand : {0, 1}) {
      if (strides[operand].size() == 0) continue;
      const Sizes& shape = operand == 0 ? value.contraction().a : value.contraction().b;
      value.inputs[operand] = feeding::add_copy(copy.built, value.inputs[operand], shape, strides[operand]);
    }
    copy.renamed[id] = copy.built.add_distinct(std::move(value));
  }
  return copy.finish();
}

}  // namespace kiln::detail
