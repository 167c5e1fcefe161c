#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "../fuse/operand.hpp"
#include "copy.hpp"
#include "feed_products.hpp"

namespace kiln::detail {

namespace feeding {

inline bool is_matmul(const Value& value) {
  return value.kind == Kind::product && value.contraction().spec.form == ProductSpec::Form::matmul;
}

inline Layout layout_of(const Sizes& shape, const Sizes& strides) {
  Layout layout;
  for (int axis = 0; axis < shape.size(); ++axis) layout.append({shape[axis], strides[axis]});
  return layout;
}

inline Sizes last_two_swapped(Sizes sizes) {
  std::swap(sizes[-2], sizes[-1]);
  return sizes;
}

inline int cast(Builder& built, int value, DType dtype) {
  if (built.graph[value].dtype == dtype) return value;
  return built.intern({{.kind = Kind::map, .op = Op::cast, .dtype = dtype, .size = built.graph[value].size}, {value}});
}

/// How many values read each one, an output counting as a reader.
inline std::vector<int> count_readers(const Graph& graph) {
  std::vector<int> readers(graph.values.size());
  for (const int output : graph.outputs) ++readers[output];
  for (const Value& value : graph.values) {
    for (const int input : value.inputs) ++readers[input];
  }
  return readers;
}

/// The operand, 0 or 1, that is a matrix which is stored only to be multiplied by a vector; or -1.
inline int lone_matrix(const Graph& graph, const Value& product, const std::vector<int>& readers) {
  const Contraction& what = product.contraction();
  for (const int operand : {0, 1}) {
    const int stored = strided_operand(graph, product, operand).value;
    int value = product.inputs[operand];
    while (readers[value] == 1 && value != stored && graph[value].kind == Kind::view) value = graph[value].inputs[0];
    if (value != stored || readers[value] != 1 || graph[value].kind != Kind::map) continue;
    const bool with_vector = what.result[operand == 0 ? -1 : -2] == 1;
    if (with_vector && what.a[-1] > 1 && graph[value].size == graph[product.inputs[operand]].size) return operand;
  }
  return -1;
}

/// `product` has inputs of the new graph. The sum runs over the matrix in the order in which that is computed.
inline int add_as_sum(Builder& built, const Value& product, int operand) {
  const Contraction& what = product.contraction();
  const Sizes& shape = operand == 0 ? what.a : what.b;
  const Size terms = what.a[-1], lines = shape[operand == 0 ? -2 : -1], batches = shape.elements() / (terms * lines);
  int matrix = product.inputs[operand];
  const Reading reading = through_views(built.graph, matrix, Layout::identity(shape.elements()));
  const std::optional<Sizes> strides = strides_along(reading.layout, shape);
  const bool transposed = strides && (*strides)[-2] == 1 && (*strides)[-1] > 1;
  if (transposed)
    matrix = built.view(matrix, layout_of(last_two_swapped(shape), last_two_swapped(dense_strides_of(shape))));

  const bool along_terms = (operand == 0) != transposed;
  const Layout spread = along_terms ? layout_of({batches, lines, terms}, {terms, 0, 1})
                                    : layout_of({batches, terms, lines}, {terms, 1, 0});
  const Space space = along_terms ? Space{batches * lines, terms, 1} : Space{batches, terms, lines};
  const DType wide = is_half(product.dtype) ? f32 : product.dtype;
  const int vector = built.view(product.inputs[1 - operand], spread);
  const int each = built.intern({{.kind = Kind::map, .op = Op::multiply, .dtype = wide, .size = space.elements()},
                                 {cast(built, matrix, wide), cast(built, vector, wide)}});
  const Operation sum{.kind = Kind::reduce, .op = Op::add, .dtype = wide, .size = space.results(), .detail = space};
  return cast(built, built.intern({sum, {each}}), product.dtype);
}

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

KILN_INLINE std::optional<Graph> fold_vector_products(const Graph& graph, const Target& target) {
  if (!target.gpu || std::ranges::none_of(graph.values, feeding::is_matmul)) return std::nullopt;
  const std::vector<int> readers = feeding::count_readers(graph);
  std::map<int, int64_t> matrices;  // by product
  for (int id = 0; id < graph.size(); ++id) {
    if (!feeding::is_matmul(graph[id]) || !is_float(graph[id].dtype)) continue;
    if (const int operand = feeding::lone_matrix(graph, graph[id], readers); operand >= 0) matrices[id] = operand;
  }
  if (matrices.empty()) return std::nullopt;
  Copy copy(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (matrices.contains(id)) {
      copy.renamed[id] = feeding::add_as_sum(copy.built, copy.translated(id), static_cast<int>(matrices[id]));
    } else {
      copy.keep(id);
    }
  }
  return copy.finish();
}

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
